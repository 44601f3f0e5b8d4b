from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from recsys.data.attributes import UNPUBLISHED, Attributes
from recsys.data.dataset import Dataset
from recsys.data.generate import planted
from recsys.data.vocabulary import as_ids
from recsys.errors import SettingsError
from recsys.models.popular import popularity
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.recommender import Recommender
from recsys.serving.roles import Models
from recsys.serving.rule_tables import RuleTables
from recsys.serving.rules import Rules, RuleSettings
from recsys.serving.server import ListServer
from tests.examples import interactions, small_data

IDS = [f"i{number}" for number in range(14)]
CATEGORIES = {item: ["abc"[number % 3], *"d"[: number % 2]] for number, item in enumerate(IDS)}
PARENTS = {"i1": "p", "i2": "p", "i7": "i8"}
CATALOGUE = Attributes.from_columns(
    id=IDS,
    categories=[["Shop", *CATEGORIES[item]] for item in IDS],
    parent=[PARENTS.get(item) for item in IDS],
)

rule_settings = st.builds(
    RuleSettings,
    categories=st.sampled_from([[], ["a", "B", "c"]]),
    exclude_categories=st.sampled_from([[], ["d"]]),
    max_per_category=st.sampled_from([None, 1, 2]),
    allow_repeats=st.booleans(),
    one_variant=st.booleans(),
    min_predicted=st.sampled_from([None, 3.0]),
)


def brute_force(server, settings, blocked, user, top):
    data, rater = server.dataset.ratings, server.models.rater
    history, ids = data.history(np.array([user], np.int32)), data.items.ids.to_pylist()
    pairs = np.zeros(len(ids), np.int32), np.arange(len(ids), dtype=np.int32)
    models = [server.models.ranker, *[rater] * (settings.min_predicted is not None)]
    orders = [m.scores(history).at(*pairs) for m in models if len(m.own_history(history))]
    predicted = rater.predict(history, *pairs)
    chosen = []
    for scores in [*orders, popularity(data)]:
        for code in np.argsort(-scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]:
            item = ids[code]
            held = Counter(name for one in [*chosen, item] for name in CATEGORIES[one])
            products = [
                PARENTS.get(one, one) if settings.one_variant else one for one in [*chosen, item]
            ]
            if (
                item not in blocked
                and code not in history.item[history.disliked | (not settings.allow_repeats)]
                and not set(CATEGORIES[item]) & set(settings.exclude_categories)
                and max(held.values()) <= (settings.max_per_category or top)
                and len(set(products)) == len(products)
                and predicted[code] >= (settings.min_predicted or 0)
            ):
                chosen.append(item)
    return chosen[:top]


@given(small_data(), rule_settings, st.sets(st.sampled_from(IDS[6:])), st.integers(1, 6))
def test_lists_are_a_brute_force_ranking_under_the_rules(data, settings, blocked, top):
    assume(data.rated.any())
    dataset = Dataset.join(data, CATALOGUE)
    # A ranker that knows only some users and items, so that lists must be filled up.
    known = dataset.ratings.select(np.arange(len(data)) <= len(data) // 2)
    models = Models(
        train(model_settings("popular"), known), train(model_settings("baseline"), dataset.ratings)
    )
    rules = Rules.resolve(settings, dataset, RuleTables(blocked=(as_ids(sorted(blocked)),)))
    server = ListServer(dataset, models, rules)
    lists = Recommender(server).recommend(top=top)
    for user, name in enumerate(data.users.ids.to_pylist()):
        own = lists[lists["user"] == name]
        assert own["item"].tolist() == brute_force(server, settings, blocked, user, top)
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
        assert own["score"].is_monotonic_decreasing


@pytest.mark.parametrize("model", ["ease", "ials", "blend"])
def test_narrow_rules_leave_lists_full(model):
    world = planted(200, 300, 6000, genres=10)
    dataset = Dataset.join(world.ratings, world.catalogue)
    stock = dataset.ratings.items.ids[::3]
    rules = Rules.resolve(RuleSettings(max_per_category=1), dataset, RuleTables(allowed=(stock,)))
    server = ListServer(dataset, Models(train(model_settings(model), dataset.ratings)), rules)
    lists = Recommender(server).recommend(top=8)
    assert lists.groupby("user")["category"].nunique().tolist() == [8] * 200
    assert set(lists["item"]) <= set(stock.to_pylist())
    assert (lists["source"] == model).mean() > 0.9


def list_length(categories):
    ids = [f"i{number}" for number in range(len(categories))]
    catalogue = Attributes.from_columns(id=ids, categories=categories)
    dataset = Dataset.join(interactions(("a", "i0")), catalogue)
    rules = Rules.resolve(RuleSettings(max_per_category=1), dataset)
    server = ListServer(dataset, Models(train(model_settings("popular"), dataset.ratings)), rules)
    return len(Recommender(server).recommend(["a"], top=len(ids)))


def test_a_category_that_is_only_a_parent_is_not_capped():
    paths = ["Apparel Clothing Shirts", "Apparel Clothing Socks", "Home Mugs", "Home Bags"]
    assert list_length([path.split() for path in paths * 5] + [["Home", "Rugs"]]) == 5


@pytest.mark.parametrize(
    "labels",
    [
        ["Drama", "Drama", "Drama Noir", "Drama Noir", "Drama Epic", "Drama Epic"],
        [f"Drama only-{number}" for number in range(6)],
        ["Drama Noir", "Drama Noir", "Drama War", "Drama War", "War Comedy"],
    ],
)
def test_flat_labels_stay_capped(labels):
    assert list_length([one.split() for one in labels + ["Comedy"] * 4]) == 2


def test_asking_for_a_category_lifts_the_caps_inside_it_and_no_others():
    labels = [
        "Drama",
        "Drama",
        "Drama",
        "Drama Noir",
        "Drama Noir",
        "Drama War",
        "Drama War",
        "War",
    ]
    catalogue = Attributes.from_columns(
        id=IDS[1:9], categories=[one.split() for one in labels], parent=["p", "p", *[None] * 6]
    )
    dataset = Dataset.join(interactions(("a", "i0")), catalogue)
    rules = Rules.resolve(RuleSettings(max_per_category=1), dataset)
    server = ListServer(dataset, Models(train(model_settings("popular"), dataset.ratings)), rules)
    listed = Recommender(server).recommend(["a"], rules={"categories": ["drama"]})
    assert listed["item"].tolist() == ["i1", "i3", "i4", "i5", "i6"]  # i2 is a variant of i1


@pytest.mark.parametrize("allow", [False, True])
def test_an_unpublished_item_is_listed_only_on_request(allow):
    catalogue = Attributes.from_columns(id=["x", "y"], tags=[["a=b"], ["a=b", UNPUBLISHED]])
    dataset = Dataset.join(interactions(("a", "x"), ("b", "y"), ("b", "z")), catalogue)
    rules = Rules.resolve(RuleSettings(allow_unpublished=allow), dataset)
    assert rules.allowed.tolist() == [True, allow, allow]  # z's status is unknown


def test_a_filled_row_names_its_source_and_has_no_reason():
    data = interactions(("a", "x"), ("b", "x"), ("b", "y"), ("c", "z"))
    server = ListServer(
        Dataset.join(data), Models(train(model_settings("rp3beta"), data)), Rules.none(3)
    )
    rows = Recommender(server).recommend(["a"]).fillna({"because": ""})
    assert rows[["item", "source", "because"]].to_numpy().tolist() == [
        ["y", "rp3beta", "x"],
        ["z", "popular", ""],
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"categories": ["Shpo"]}, "did you mean 'Shop'"),
        ({"exclude_categories": ["Shop"]}, "allow no item"),
        ({"min_predicted": 6}, "over the top rating"),
    ],
)
def test_a_rule_that_cannot_be_met_is_a_clear_error(settings, message):
    dataset = Dataset.join(interactions(("a", "i1", 1), ("a", "i2", 5)), CATALOGUE)
    with pytest.raises(SettingsError, match=message):
        Rules.resolve(RuleSettings(**settings), dataset)


def test_category_rules_without_categories_are_refused():
    dataset = Dataset.join(interactions(("a", "i1", 1)))
    with pytest.raises(SettingsError, match="--items"):
        Rules.resolve(RuleSettings(max_per_category=2), dataset)
