"""Algorithm 1: SVI steps over a backbone's plan, with validation and checkpoints."""

import torch
from torch import Tensor

from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.inference.plan import TrainingPlan
from pyro_gsnn.inference.plugins import check_contract
from pyro_gsnn.inference.program import Program
from pyro_gsnn.inference.svi import Stepper
from pyro_gsnn.training.checkpoint import Checkpoint
from pyro_gsnn.training.loop import EpochCallback, History, Record, by_accuracy, train, validation_scores
from pyro_gsnn.training.optimiser import adam, moments_of
from pyro_gsnn.training.parallel import Alone


def run_svi(
    program: Program,
    plan: TrainingPlan,
    val_labels: Tensor,
    options: GSNNOptions,
    processes: Alone,
    checkpoint: Checkpoint | None,
    on_epoch: EpochCallback | None,
) -> History:
    """Call this inside ``private_pyro``."""
    any_batch = plan.batch_for(0)
    check_contract(program, any_batch)
    processes.share_weights(program.state_dict().values())
    weight_decay = program.objective.weight_decay(options.weight_decay * plan.decay_factor, any_batch)
    optimiser = adam(program.parameters(), options.lr, weight_decay)
    stepper = Stepper(program, optimiser, options.label_draws, processes)

    def step(epoch: int) -> Record:
        with processes.own_noise():
            return processes.average(stepper.step(plan.batch_for(epoch)))

    def validate() -> Record:
        log_probs = torch.log_softmax(plan.validation_logits(*stepper.moments_of_z()), dim=-1)
        return processes.average(validation_scores(log_probs, val_labels))

    def live() -> dict[str, Tensor]:
        return program.state_dict() | plan.state() | moments_of(optimiser)

    if checkpoint:
        checkpoint.live = live
    return train(
        program,
        step,
        validate if len(val_labels) else None,
        epochs=options.epochs,
        patience=options.patience,
        merit=by_accuracy if options.patience else None,
        on_epoch=on_epoch,
        checkpoint=checkpoint,
    )
