"""The training loop."""

from contextlib import closing

from stages.training.checkpoints.saver import Saver
from stages.training.data.batches import Pass
from stages.training.data.training_set import TrainingSet
from stages.training.logging.log import Log
from stages.training.metrics import Metrics
from stages.training.stepper import Stepper
from stages.training.stopping import Stopped, StopSignal
from stages.training.validation.validator import Validator

STEPS_TO_AGREE = 10  # several processes learn only at a read that one of them must stop


def train(
    data: TrainingSet,
    stepper: Stepper,
    validate: Validator,
    saver: Saver,
    log: Log,
    stop: StopSignal,
) -> None:
    """Train from the saver's position, which a checkpoint restores, to the last epoch."""
    position, schedule = saver.position, saver.schedule
    is_alone, unread = stepper.accelerator.num_processes == 1, []
    while position.epoch < schedule.epochs:
        with closing(data.batches(position.epoch, position.step)) as batches:
            for batch in log.timing(batches):
                step = schedule.step_at(position)
                unread.append(train_step(stepper, batch, step, schedule.steps))
                position.step += 1
                log.count_step(batch, step + 1)
                # Reading waits for the device, so it is put off. Nothing unread is ever saved.
                pausing = stop.requested or saver.is_overdue()
                must_read = pausing if is_alone else len(unread) == STEPS_TO_AGREE
                if not (must_read or schedule.logs_after(step + 1)):
                    continue
                steps, stopping = stepper.read_back(unread, stop.requested)
                for number, metrics in enumerate(steps, position.step - len(steps)):
                    if not stepper.is_finite(metrics):
                        raise data.not_finite(position.epoch, number)
                unread.clear()
                log.add_metrics(steps, step + 1)
                if stopping:
                    raise Stopped
                saver.save_if_overdue()

        validated = None
        if schedule.validates_after(position.epoch):
            with stop.at_once():  # validation changes nothing, so it may be cut short
                validated = validate()
            log.add_scores(
                schedule.step_at(position), position.epoch + 1, validated.scores, validated.ap
            )
        saver.end_epoch(validated)


def train_step(stepper: Stepper, batch: list[Pass], step: int, total: int) -> Metrics:
    """One optimiser step on this process's share. The metrics sum to batch means over processes."""
    with stepper.scheduled(step, total):
        for part in stepper.parts(batch):
            stepper.add_gradients(part)
        return stepper.update()
