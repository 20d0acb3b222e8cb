"""A plugin passes on a provider's error, and AX sorts it."""

import time

import pytest

from agent_exchange.adapter._failures import explain


@pytest.mark.parametrize(
    ("status", "detail", "cause"),
    [
        (404, "The model `gpt-9` does not exist or you do not have access to it.", "model"),
        (404, '{"type":"not_found_error","message":"model: claude-9"}', "model"),
        (None, "Model not found: rig/nine", "model"),
        (404, "Not Found", "provider"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "context"),
        (400, '{"code":"cyber_policy"}', "policy"),
        (400, "Your credit balance is too low.", "billing"),
        (400, "The request is not valid.", "provider"),
        (401, "This key has no credits for the model, which does not exist.", "sign_in"),
        (429, "Rate limit reached. Add a payment method to raise it.", "rate_limit"),
        (429, "You exceeded your current quota, please check your plan and billing details.", "billing"),
        (429, "The usage limit has been reached", "usage_limit"),
        (429, "Too many tokens for this context window in one minute", "rate_limit"),
        (503, "The model was not found on any ready server", "provider"),
    ],
)
def test_the_cause_of_a_failed_turn(status, detail, cause):
    assert explain({"status": status, "detail": detail}, is_retried=False) == (cause, detail, 0)


def test_what_the_harness_tries_again_is_never_lasting():
    assert explain({"detail": "model not found"}, is_retried=True)[0] == "provider"


def test_the_time_of_a_reset():
    body = '{"error":{"type":"usage_limit_reached","resets_at":1800000000}}'
    assert explain({"status": 429, "body": body}, is_retried=False) == ("usage_limit", "", 1_800_000_000)
    _, _, resets_at = explain({"detail": "You have hit your usage limit. Try again in ~90 min."}, is_retried=False)
    assert resets_at == pytest.approx(time.time() + 90 * 60, abs=60)
