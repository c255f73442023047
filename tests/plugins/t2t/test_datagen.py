import click
import pytest

from shardwright import registry
from shardwright.plugins.t2t.datagen import datagen, select_names


def parsed(*arguments):
    return datagen.make_context("t2t-datagen", list(arguments))


@pytest.mark.parametrize(
    ("arguments", "flag", "value"),
    [
        (["--max_cases=3"], "max_cases", 3),
        (["--max_cases", "3"], "max_cases", 3),
        (["-max_cases=3", "--alsologtostderr", "-v", "1"], "max_cases", 3),
        (["--task_id", "-1"], "task_id", -1),
        (["--only_list"], "only_list", True),
        (["--only_list=True"], "only_list", True),
        (["--only_list=false"], "only_list", False),
        (["--only_list", "--noonly_list"], "only_list", False),
        (["--trust-local"], "trust_local", True),
        (["--data_dir=a=b c"], "data_dir", "a=b c"),
        ([], "random_seed", 429459),
    ],
)
def test_absl_flag_syntax(arguments, flag, value):
    assert parsed(*arguments).params[flag] == value


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--problems=x", "Did you mean problem"),
        ("--problem", "needs a value"),
        ("--only_list=maybe", "true or false"),
        ("imdb", "not the value of any flag"),
    ],
)
def test_invalid_flags(argument, message):
    with pytest.raises(registry.UsageError, match=message):
        parsed(argument)


def test_an_unknown_flag_is_passed_to_user_code():
    assert parsed("--t2t_usr_dir=x", "--mine", "7").args == ["--mine", "7"]


def test_help(capsys):
    with pytest.raises(click.exceptions.Exit):
        parsed("--help")
    assert "--t2t_usr_dir" in capsys.readouterr().out


def test_choosing_names():
    assert select_names("sentiment_imdb*", "") == ["sentiment_imdb", "sentiment_imdb_characters"]
    assert select_names("sentiment_imdb*,image_mnist", "char,xx") == ["image_mnist", "sentiment_imdb"]
    assert select_names("translate_ende_wmt32k_rev, text2text_tmpdir", "") == [
        "text2text_tmpdir",
        "translate_ende_wmt32k",
    ]


@pytest.mark.parametrize(
    ("wanted", "excluded", "message"),
    [
        ("", "", "--problem"),
        ("imdb,sentiment_imbd", "", "Did you mean sentiment_imdb"),
        ("zz*", "", "begins with 'zz'"),
        ("imdb", "md", "excludes every problem"),
    ],
)
def test_invalid_names(wanted, excluded, message):
    with pytest.raises(registry.UsageError, match=message):
        select_names(wanted, excluded)
