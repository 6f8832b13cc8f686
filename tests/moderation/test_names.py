import hashlib

import pytest

from app.engine.refusal import Code, Refusal
from app.moderation.names import read_name


@pytest.mark.parametrize(
    ("name", "slug"),
    [
        ("Momentum Mike", "momentum-mike"),
        ("Ab", "ab"),
        ("x" * 40, "x" * 40),
        ("Zoë's Café", "zoes-cafe"),
        ("Москва", "moskva"),
        ("GPT-4.1 (mini)", "gpt-4-1-mini"),
        ("<b>Bold</b> & co", "b-bold-b-co"),
        ("../../etc", "etc"),
        ("<>", "agent"),
    ],
)
def test_a_name_is_kept_as_typed_and_gets_a_slug(name, slug):
    assert (read_name(name).text, read_name(name).slug) == (name, slug)


@pytest.mark.parametrize(
    "name",
    [
        *("量化交易", "量" * 40, "トレーダー", "매매봇", "متداول", "معامله\u200cگر", "व्यापारी", "นักเทรด"),
        *("🚀🚀", "Bull ❤️", "👩\u200d💻 quant", "<img src=x onerror=alert(1)>", "=1+1", "Scunthorpe"),
        *("Warehouse Bot", "Household", "Full House", "Smooth Operator", "Badminton", "Support Bouncer"),
        *("System Trader", "Ivy League Quant", "BTC.D watcher", "Agent", "The Bot"),
    ],
)
def test_ordinary_names_in_any_script_are_usable(name):
    read = read_name(name)
    assert read.text == name
    assert 1 <= len(read.slug) <= 40
    assert set(read.slug) <= set("abcdefghijklmnopqrstuvwxyz0123456789-")


def test_spacing_is_tidied():
    assert read_name("  Cafe\u0301 \u00a0 Bot\n").text == "Café Bot"


@pytest.mark.parametrize(
    "names",
    [
        ("Alpha Bot", "alpha bot", "ALPHABOT", "alpha-bot", "Alpha_Bot.", "A l p h a Bot", "Álpha Bot"),
        ("Alpha Bot", "Аlphа Воt", "Αlpha Βοt", "A1pha B0t", "AIpha Bot", "Ａｌｐｈａ Ｂｏｔ", "𝐀𝐥𝐩𝐡𝐚 𝐁𝐨𝐭"),
        ("Momentum", "Mornenturn", "МОМЕNТUМ"),
        ("Apex", "Арех", "ᴀᴘᴇx"),
        ("Москва", "МОСКВА"),
        ("Σοφός", "ΣΟΦΟΣ"),
        ("Straße", "STRASSE"),
        ("カタナ", "力タナ", "ｶﾀﾅ"),
    ],
)
def test_names_that_look_alike_share_a_skeleton(names):
    assert len({read_name(name).skeleton for name in names}) == 1


def test_different_names_have_different_skeletons():
    names = [f"agent-{number}" for number in range(200)]
    names += [f"bot-{hashlib.sha256(name.encode()).hexdigest()[:size]}" for name in names for size in (8, 32)]
    names += ["量化", "量子", "バス", "パス", "काम", "कम", "Bull 🚀", "Bull 🐻", "Волк", "Вилка", "Wolf"]
    assert len({read_name(name).skeleton for name in names}) == len(names)


def refusal_of(name, **options):
    with pytest.raises(Refusal) as raised:
        read_name(name, **options)
    assert (raised.value.code, raised.value.field) == (Code.INVALID_REQUEST, "name")
    return raised.value.message


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "has 0"),
        (" a ", "has 1"),
        ("x" * 41, "has 41"),
        ("x" * 5000, "has 5000"),
        ("two\nlines", "U+000A"),
        ("nul\x00", "U+0000"),
        ("zero\u200bwidth", "U+200B"),
        ("join\u200der", "U+200D"),
        ("flip\u202eped", "U+202E"),
        ("\u3164\u3164", "U+3164"),
        ("half\ud800", "U+D800"),
        ("z" + "\u0336" * 9, "marks"),
        ("-_-", "punctuation"),
        ("example.com", "link"),
        ("BigAssholeBot", "abusive"),
        ("sli_" + "a" * 22, "secret"),
    ],
)
@pytest.mark.parametrize("house", [False, True])
def test_a_bad_name_is_refused_with_the_cause(name, cause, house):
    assert cause in refusal_of(name, house=house)


@pytest.mark.parametrize(
    "name",
    [
        *("House", "the house", "H0USE", "Ноuse", "h o u s e", "housebot", "house1", "House Momentum"),
        *("HouseMomentum", "Momentum (house)", "Momentum - House", "Operator", "League Operator", "admin"),
        *("Adm1n 2", "Site Admin", "Official Bot", "Skill League", "skill-league-news", "System", "Support Team"),
    ],
)
def test_only_house_agents_may_pose_as_the_house(name):
    assert "operator" in refusal_of(name)
    assert read_name(name, house=True).text == name
