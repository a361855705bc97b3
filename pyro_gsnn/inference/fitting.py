"""Algorithm 1: SVI steps over a backbone's plan, with validation and checkpoints."""

import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.inference.plan import TrainingPlan
from pyro_gsnn.inference.plugins import check_contract
from pyro_gsnn.inference.program import Program
from pyro_gsnn.inference.svi import Stepper
from pyro_gsnn.training.checkpoint import Checkpoint
from pyro_gsnn.training.loop import EpochCallback, History, Record, by_accuracy, train, validation_scores
from pyro_gsnn.training.optimiser import Adam, moments_of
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
    check_contract(program, plan.batch_for(0))
    optimiser = plan.optimiser(program, options.lr, options.weight_decay)
    trained = nn.ModuleList([program, *plan.trained_beside()])
    processes.start_alike(trained.state_dict(), checkpoint.epochs_done if checkpoint else 0)
    stepper = Stepper(program, optimiser, options.label_draws, plan.particles, processes)

    def step(epoch: int) -> Record:
        with processes.own_noise():
            beside = plan.advance(epoch, processes)
            return processes.average(stepper.step(plan.batch_for(epoch)) | beside)

    def validate() -> Record:
        log_probs = torch.log_softmax(plan.validation_logits(*stepper.moments_of_z()), dim=-1)
        return processes.average(validation_scores(log_probs, val_labels))

    def live() -> dict[str, Tensor]:
        return program.state_dict() | plan.state() | moments_of(optimiser)

    if checkpoint:
        checkpoint.live, checkpoint.batch_size = live, plan.batch_size
    history = train(
        trained,
        step,
        validate if len(val_labels) else None,
        epochs=options.epochs,
        patience=options.patience,
        merit=by_accuracy if options.patience else None,
        on_epoch=on_epoch,
        checkpoint=checkpoint,
    )
    try:
        _settle(program, plan, optimiser, options.label_draws)
    except KeyboardInterrupt:
        if history.stop_reason == "interrupted":  # a second Ctrl-C gets through
            raise
        history.stop_reason = "interrupted"
    program.eval()
    return history


def _settle(program: Program, plan: TrainingPlan, optimiser: Adam, label_draws: int) -> None:
    """The closing steps are each process's own, so that one which was interrupted waits for no other."""
    closing = Stepper(program, optimiser, label_draws, plan.particles, Alone())
    rates = [group["lr"] for group in optimiser.param_groups]
    program.train()
    for factor in plan.closing_rates(program):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * factor
        closing.step(plan.batch_for(0))
