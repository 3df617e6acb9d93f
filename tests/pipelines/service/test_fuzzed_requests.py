"""Requests drawn from the service's own schema, valid and not."""

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.fuzzing import FUZZ
from winnowrec.pipelines import api
from winnowrec.pipelines.service.app import build_app

BASE = "http://127.0.0.1"


def with_known_ids(value, known, name=None):
    """Or nearly every request would end at an unknown dataset, user or item."""
    if isinstance(value, dict):
        return {key: with_known_ids(one, known, key) for key, one in value.items()}
    if isinstance(value, list):
        return [with_known_ids(one, known, name) for one in value]
    return known.get(name, value)


def test_every_request_gets_an_answer_that_the_schema_allows(store):
    app = build_app(store)
    schema = schemathesis.openapi.from_dict(app.openapi())
    schema.app = app
    search = api.search("shop", user="ann", folder=store).record.search_id
    places = {"dataset": "shop", "search_id": search}
    known = {"user_id": "ann", "item_id": "cup-red", "items": "cup-red"}
    statuses = set()

    @settings(
        max_examples=100 * FUZZ, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    @given(
        st.one_of(schema.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode),
        st.booleans(),
    )
    def ask(case, is_known):
        case.path_parameters = with_known_ids(case.path_parameters, places)
        if is_known:
            case.query, case.body = (with_known_ids(one, known) for one in (case.query, case.body))
        answer = case.call_and_validate(base_url=BASE, checks=[response_schema_conformance])
        # That 503 is an answer: the champion is older than the request allows.
        assert answer.status_code < 500 or (case.path, answer.status_code) == ("/ready", 503)
        statuses.add(answer.status_code)

    ask()
    assert statuses >= {200, 404, 422}
    assert len(api.recommend("shop", user="u1", k=3, folder=store).items) == 3
