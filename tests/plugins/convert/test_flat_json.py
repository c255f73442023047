import random

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.tables import jsonl

VALUES = {
    "text": ['"a"', '""', '"é 猫 }"', r'"\n\"\u0000\ud83d\ude00\/"', '"2024-01-15"', '"12"', "null"],
    "int": ["7", "-0", "9223372036854775807", "-9223372036854775808", "null"],
    "float": ["0.1", "-2.5e-3", "0.30000000000000004441", "5e-324", "null"],
    "a/b": ["true", "false", "null"],
}
ODD_VALUES = [
    *(value for values in VALUES.values() for value in values),
    *("9223372036854775808", "1.0", "1e2", "1e999", "1e-999", "01", "1.", ".5", "+1", "NaN", "Inf", "-Infinity"),
    *(r'"\ud83d"', r'"\ude00"', r'"\ud83dx"', r'"\x"', '"\t"', '"\0"', '"\udcff"', "[]", "[1]", "{}", '{"int": 1}'),
]
ODD_LINES = ["", " ", "{}", "{} {}", "{}\r{}", "null {}", "[{}", "{},", "{}\0}", "\ufeff{}", '{"int":\n1}', "{}{\n}"]
ODD_LINES += ['{"int": 1, "int": 2}', '{"int": null, "int": 2}', '{"new": null}', '{"int": 1,}', "\f{}", "/**/{}"]


def make_line(dice, is_odd):
    if is_odd and dice.random() < 0.4:
        return dice.choice(ODD_LINES)
    fields = {key: dice.choice(values) for key, values in dice.sample(sorted(VALUES.items()), dice.choice([3, 4]))}
    if is_odd:
        fields[dice.choice(list(fields))] = dice.choice(ODD_VALUES)
    return "{" + ", ".join(f'"{key}": {value}' for key, value in fields.items()) + "}"


def parse(data, rules, is_last):
    rows, used, lines = jsonl._JsonParser("f", rules, None).parse_lines(data, 5, is_last)
    columns = [(name, repr(cells.items.to_pylist()), cells.counts.tolist()) for name, cells in rows.columns.items()]
    read = rules.apply(rows).columns.values()
    kinds = [(cells.items.type, cells.kinds is None, cells.shapes is None, cells.errors) for cells in read]
    origins = [(rows.locate(row), rows.content(row)) for row in range(rows.count)]
    return columns, kinds, origins, rows.rejects, rows.skipped, used, lines


def test_arrow_reads_just_what_python_reads(monkeypatch):
    fast, answers = jsonl.parse_flat_lines, []

    def recording(*arguments):
        answers.append(fast(*arguments))
        return answers[-1]

    for seed in range(1500):
        dice = random.Random(seed)
        lines = ['{"text": "a", "int": 1, "float": 0.5, "a/b": true}'] * (seed % 8 > 0)
        lines += [make_line(dice, is_odd=dice.random() < 0.3) for _ in range(3)]
        text = "".join(line + dice.choice(["\n", "\r\n"]) for line in lines) + dice.choice(["", "", '{"int": 1}'])
        rules = ColumnRules(dice.choice([[], ["text"]]), [], [], {}, [], None)
        arguments = text.encode(errors="surrogateescape"), rules, dice.random() < 0.5
        monkeypatch.setattr(jsonl, "parse_flat_lines", recording)
        found = parse(*arguments)
        monkeypatch.setattr(jsonl, "parse_flat_lines", lambda *_: None)
        assert found == parse(*arguments), text
    assert 300 < sum(map(bool, answers)) < len(answers) - 300
