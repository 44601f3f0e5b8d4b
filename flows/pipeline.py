"""The whole pipeline."""

from flows.definition import flow
from flows.notifications import check_blocks
from recsys.settings import Settings
from tasks.artifacts import attach_artifacts, attaching_if_held
from tasks.engine import ServingFiles, engine_for
from tasks.night import continue_or_compare
from tasks.publishing import Evidence, Outcome, delivering, outcome, publish
from tasks.reading import fetch, read
from tasks.rules import rules_for
from tasks.run import running
from tasks.served import as_served
from tasks.serving import make_lists, refit_winners
from tasks.training import downsize, split


@flow(name="recsys")
def pipeline(settings: Settings, force: bool = False, compare: bool = False) -> Outcome:
    """Read the ratings, continue the last winners or compare all models, and publish the lists.

    Args:
        settings: What to read, how to choose the models, and what to publish.
        force: Publish what the gate would hold back.
        compare: Compare all the models, even if the last winners could be continued.
    """
    with running(settings) as settings, delivering(settings), engine_for(settings) as engine:
        check_blocks(settings.notify.blocks)
        inputs = fetch(settings)
        data = read(inputs, settings, engine)
        rules = rules_for(data.whole, inputs, settings, engine)
        plan = engine.plan(settings, data.profile)

        core = downsize(data.ratings, settings.downsize, engine)
        dropped_users = settings.evaluation.dropped_users
        parts = split(data.ratings, core, settings.split, dropped_users, settings.seed, engine)
        measured = continue_or_compare(plan, data, core, parts, settings, compare, engine)
        quality = as_served(measured, data, rules, settings, engine)

        winners = refit_winners(measured, data, core, settings, engine)
        served, lists = make_lists(ServingFiles(data.whole, winners, rules), settings.top, engine)
        evidence = Evidence.gathered(measured, quality, core, plan.notes, settings)
        with attaching_if_held():
            release, is_new = publish(
                inputs, data, served, lists, evidence, settings, force, engine
            )
        attach_artifacts(release)
        return outcome(release, is_new)
