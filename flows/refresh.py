"""A quick refresh between the pipeline's runs."""

from flows.definition import flow
from flows.notifications import check_blocks
from recsys.publishing.workspace import Workspace
from recsys.settings import Settings
from tasks.artifacts import attach_artifacts, attaching_if_held
from tasks.engine import ServingFiles, engine_for
from tasks.publishing import Evidence, Outcome, delivering, outcome, publish
from tasks.reading import fetch, read
from tasks.rules import rules_for
from tasks.run import running
from tasks.serving import fold_into, make_lists


@flow(name="recsys-refresh")
def refresh(settings: Settings, force: bool = False) -> Outcome:
    """Fold new ratings into the current models, with no training, and publish new lists.

    Args:
        settings: What to read and what to publish. Those for training are not used.
        force: Publish what the gate would hold back.
    """
    with running(settings) as settings, delivering(settings), engine_for(settings) as engine:
        check_blocks(settings.notify.blocks)
        current = Workspace(settings.workspace).store.require_current()
        inputs = fetch(settings)
        data = read(inputs, settings, engine)
        folded, models = fold_into(current, data, engine)

        served = ServingFiles(folded, models, rules_for(folded, inputs, settings, engine))
        served, lists = make_lists(served, settings.top, engine)
        evidence = Evidence.carried_from(current)
        with attaching_if_held():
            release, is_new = publish(
                inputs, data, served, lists, evidence, settings, force, engine
            )
        attach_artifacts(release)
        return outcome(release, is_new)
