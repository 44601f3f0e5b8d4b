"""The two flows: the whole pipeline, and a quick refresh between its runs."""

from flows.definition import flow
from flows.notifications import check_blocks
from flows.warming import compiling_ahead
from recsys.settings import Settings
from recsys.workspace import Workspace
from tasks.artifacts import attach_artifacts
from tasks.backend import Service
from tasks.engines import engine_for, require_local
from tasks.publishing import Evidence, Outcome, delivering, outcome, publish
from tasks.reading import fetch, read
from tasks.run import running
from tasks.serving import fold_into, recommend, rules_for
from tasks.training import choose


@flow(name="recsys")
def pipeline(settings: Settings, force: bool = False) -> Outcome:
    """Read the ratings, compare the models, and publish the winners' lists.

    Args:
        settings: What to read, how to choose the models, and what to publish.
        force: Publish even if the source has shrunk, quality has dropped or the ratings are old.
    """
    with (
        running(settings) as settings,
        compiling_ahead(settings),
        delivering(settings),
        engine_for(settings) as engine,
    ):
        check_blocks(settings.notify.blocks)
        inputs = fetch(settings)
        data = engine.read(inputs, settings)
        rules = engine.rules_for(data.whole, inputs, settings)
        plan = engine.plan_run(settings, data.profile)

        core = engine.downsize(data.ratings, settings.downsize)
        parts = engine.split(
            data.ratings, core, settings.split, settings.evaluation.dropped_users, settings.seed
        )
        contest = engine.train_and_evaluate(plan, data, core, parts, settings)
        verdict = choose(contest, *plan.surviving(contest.failures))

        winners = engine.refit_winners(verdict, contest, data, core, settings)
        service = Service(data.whole, winners, rules)
        lists = engine.recommend(service, settings.top)
        evidence = Evidence.gathered(verdict, core, parts, contest.failures, plan.notes, settings)
        release, is_new = engine.publish(inputs, data, service, lists, evidence, settings, force)
        attach_artifacts(release)
        return outcome(release, is_new)


@flow(name="recsys-refresh")
def refresh(settings: Settings, force: bool = False) -> Outcome:
    """Fold new ratings into the current models, with no training, and publish new lists.

    Args:
        settings: What to read and what to publish. Those for training are not used.
        force: Publish even if the source has shrunk or the ratings are old.
    """
    require_local(settings, "refresh")
    with running(settings) as settings, delivering(settings):
        check_blocks(settings.notify.blocks)
        current = Workspace(settings.workspace).shelf.require_current()
        inputs = fetch(settings)
        data = read(inputs, settings)
        folded, models = fold_into(current, data)

        service = Service(folded, models, rules_for(folded, inputs, settings))
        lists = recommend(service, settings.top)
        evidence = Evidence.carried_from(current)
        release, is_new = publish(inputs, data, service, lists, evidence, settings, force)
        attach_artifacts(release)
        return outcome(release, is_new)
