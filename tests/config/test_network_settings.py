import pytest

from config.secrets import Secrets

ANA = 'people.ana.ids = ["telegram:1001"]\n'


def table(name="TOKEN", value="plain words", hosts='["api.example.org"]', people="[]"):
    return f"{ANA}[secrets.{name}]\nvalue = '{value}'\nhosts = {hosts}\npeople = {people}"


def test_a_secret_is_for_the_people_named_or_identified_and_otherwise_for_owners(loaded):
    named = loaded(table(people='["telegram:1001", "Telegram:2002"]')).secrets["TOKEN"]
    unnamed = loaded(table()).secrets["TOKEN"]

    assert named.is_for(["ana"], "member") and named.is_for(["telegram:2002"], "member")
    assert not named.is_for(["ben"], "owner") and not named.is_for(["ana"], "guest")
    assert unnamed.is_for(["ben"], "owner") and not unnamed.is_for(["ana"], "member")


def test_variables_alone_can_make_a_secret(loaded):
    settings = loaded(
        TIDEGATE_SECRETS__MY_KEY__VALUE="plain words",
        TIDEGATE_SECRETS__MY_KEY__HOSTS="https://A.example/,*.b.example",
    )

    assert settings.secrets["MY_KEY"].hosts == ("a.example", "*.b.example")


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        (table(people='["anna"]'), "people[0]: no such person. Did you mean `ana`?"),
        (table(people='["2002"]'), "give the id that /whoami shows"),
        (table(hosts="[]"), "hosts: must name where the secret may be sent"),
        (table(hosts='["a.example/v1"]'), "hosts[0]: must be a host with no path"),
        (table(value="plain"), "fewer than 8 characters"),
        (table(value="plain wörds"), "non-ASCII"),
        (table(value="${UNSET}"), "UNSET is not set"),
        (table("my-key"), "my-key: must be a variable's name"),
        *((table(name), "commands need") for name in ("PATH", "https_proxy", "LD_PRELOAD")),
        ('network.trusted_hosts = ["*"]', "trusted_hosts[0]: must be a host"),
    ],
)
def test_a_wrong_secret_or_host_stops_start_up_with_the_fix(refusal, config, advice):
    message = refusal(config)

    assert advice in message and "plain" not in message and "problems" not in message


def test_a_value_is_masked_however_plain_it_looks_and_after_it_is_replaced(loaded):
    secrets = Secrets.of(loaded(table()))
    secrets.add(loaded(table(value='say "friend"')))

    assert secrets.mask(r"plain words, plain+words, say \"friend\"") == ", ".join(["[secret]"] * 3)
