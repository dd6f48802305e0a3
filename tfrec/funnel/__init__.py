"""The only composition of the stages. Distillation, evaluation and export all use it."""
