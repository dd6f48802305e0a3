"""Census-Income (KDD) to one labelled table, in the MMoE paper's protocol (Ma et al., KDD 2018)."""

from pathlib import Path
from typing import Any

import polars as pl
from recipe import command_line, find, write

# The files have no header. These are their columns in order, each with its feature type, or None if it is no input:
# education and marital status make labels, and the survey's weight does not describe the person.
COLUMNS = {
    "age": "number",
    "class_of_worker": "category",
    "industry_code": "category",
    "occupation_code": "category",
    "education": None,
    "wage_per_hour": "number",
    "enrolled_in_school": "category",
    "marital_status": None,
    "major_industry": "category",
    "major_occupation": "category",
    "race": "category",
    "hispanic_origin": "category",
    "sex": "category",
    "union_member": "category",
    "unemployment_reason": "category",
    "employment_status": "category",
    "capital_gains": "number",
    "capital_losses": "number",
    "dividends": "number",
    "tax_filer_status": "category",
    "previous_region": "category",
    "previous_state": "category",
    "household_detail": "category",
    "household_summary": "category",
    "instance_weight": None,
    "migration_msa": "category",
    "migration_region": "category",
    "migration_within_region": "category",
    "same_house_last_year": "category",
    "migration_sunbelt": "category",
    "employer_size": "number",
    "parents_present": "category",
    "father_birth_country": "category",
    "mother_birth_country": "category",
    "birth_country": "category",
    "citizenship": "category",
    "own_business": "category",
    "veteran_questionnaire": "category",
    "veteran_benefits": "category",
    "weeks_worked": "number",
    "year": "category",
    "income": None,
}
CODES = ("industry_code", "occupation_code", "own_business", "veteran_benefits", "year")
COLLEGE_DEGREES = "^(Associates|Bachelors|Masters|Prof school|Doctorate) degree"


def read_people(download: Path, name: str) -> pl.LazyFrame:
    path = find(download, name, f"{name}.gz")[0]
    people = pl.read_csv(path, has_header=False, new_columns=list(COLUMNS), infer_schema=False, quote_char=None)
    whole_numbers = [*CODES, *(column for column, kind in COLUMNS.items() if kind == "number")]
    people = people.lazy().drop_nulls("income").select(pl.all().str.strip_chars())
    return people.with_columns(pl.col(whole_numbers).cast(pl.Int64))


def read_events(download: Path) -> pl.LazyFrame:
    train = read_people(download, "census-income.data").with_columns(split=pl.lit("train"))
    # The paper halves the official test file. Alternating rows need no seed.
    half = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("valid")).otherwise(pl.lit("test"))
    held_out = read_people(download, "census-income.test").with_columns(split=half)
    labels = {
        "high_income": pl.col("income").str.starts_with("50000+"),
        "never_married": pl.col("marital_status") == "Never married",
        "college": pl.col("education").str.contains(COLLEGE_DEGREES),
    }
    events = pl.concat([train, held_out]).with_columns(**{name: label.cast(pl.Int8) for name, label in labels.items()})
    return events.drop("instance_weight", "income")


def config_for(main_task: str) -> dict[str, Any]:
    features = {column: kind for column, kind in COLUMNS.items() if kind}
    return {
        "stages": ["ranker"],
        "events": {"path": "events.parquet", "split": "split", "features": features},
        "tasks": {task: {"column": task} for task in (main_task, "never_married")},
    }


def main() -> None:
    arguments = command_line(__doc__).parse_args()
    configs = {"config": config_for("high_income"), "config-college": config_for("college")}
    write(arguments.out, {"events": read_events(arguments.download)}, configs)


if __name__ == "__main__":
    main()
