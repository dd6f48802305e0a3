"""Examples a second of tfrec's MGDSPR at the paper's sizes through Keras's `fit`, on Beauty. Batches are made live."""

import argparse
import json
from pathlib import Path

from fit_speed import fit_speed

import tfrec

STEPS_PER_EPOCH = 20

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="a folder with beauty/ inside")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    data = tfrec.Data(arguments.data / "beauty/config.yaml")
    model = data.model(tfrec.MGDSPR, preset="paper")
    model.compile()
    batches = data.batches(model).repeat()
    print(json.dumps(fit_speed(model, batches, model.settings.batch_size, STEPS_PER_EPOCH, arguments.seconds)))
