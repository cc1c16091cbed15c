"""`load` runs no code from a file. The payloads here only try to make a file under tmp_path."""

import io
import json
import random
import sys
import tracemalloc
import zipfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import inside
import numpy as np
import pyarrow as pa
import pytest
from saved.further_kinds import FITS, numbers, table
from saved.kinds import quiet_fit

import polgp
from polgp import FileError
from polgp.formula import allowed, expressions
from polgp.storage.archive import read_archive
from polgp.storage.arrow import read_arrow

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning", "ignore::RuntimeWarning")
SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.polgp"


@pytest.fixture
def payload(tmp_path):
    """Called on a column, it writes a file and gives the column back."""
    yield f"(np.savetxt({(tmp_path / 'written').as_posix()!r}, [1]) == None) * "
    assert not (tmp_path / "written").exists()


@cache
def members_of(name):
    with zipfile.ZipFile(SAVED / f"{name}.polgp") as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def write(path, members, document=None, compression=zipfile.ZIP_STORED):
    if document is not None:
        members = members | {"fit.json": json.dumps(document)}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def places(node):
    """Every container in a document, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def altered(path, name, field, change):
    document, count = json.loads(members_of(name)["fit.json"]), 0
    for node, key in list(places(document)):
        is_entry = key == 1 and node[0] == field  # of a dict, or of a record in format 1
        if (key == field or is_entry) and (new := change(node[key])) != node[key]:
            node[key], count = new, count + 1
    assert count
    write(path, members_of(name), document)
    return path


@pytest.mark.parametrize("name", FITS)
def test_released_files_open_whole(name, path):
    expected = json.loads((SAVED / "release1" / "numbers.json").read_text())[name]
    trust = name == "undocumented"
    loaded = polgp.load(SAVED / "release1" / f"{name}.polgp", trust=trust)
    np.testing.assert_allclose(numbers(loaded), expected, 1e-6, 1e-9)
    if isinstance(loaded, polgp.GPResults) and name != "dot":
        assert len(loaded.margins(by="vote")) == 2  # those files hold every column
    loaded.save(path)
    np.testing.assert_allclose(numbers(polgp.load(path, trust=trust)), expected, 1e-6, 1e-9)


def test_the_refusal_shows_the_code_and_names_trust():
    with pytest.raises(FileError, match=r"np\.interp\(x, .*trust=True"):
        polgp.load(SAVED / "release1" / "undocumented.polgp")
    assert quiet_fit("y ~ np.interp(x, [0, 1], [0, 1])", table(), kernel="none").nobs == 60


@pytest.mark.parametrize(
    "formula",
    [
        "I(y / sd(y)) ~ logit(w / 3) + pmin(x, 0) + ifelse(law, z, 0) + I(abs(z)^1.5)",
        "y ~ bs(x, knots=quantile(x, c(.3, .6)), degree=2) + cc(w, df=3) + standardize(z)",
        "y ~ cut(x, c(-Inf, 0, 1, Inf), labels=c('a', 'b', 'c')) + cut(z, seq(-2, 2, by=2))",
        "y ~ interaction(vote, z > 0) + factor(grade, labels=c(7, 8, 9, 10)) + I(year %/% 4)",
        "y ~ C(party, contr.treatment(base='left')) + C(unit, Sum) + ordered(grade)",
        "y ~ as.character(wins > 4) + as.integer(side) + xor(x > 0, z > 0) + sin(2 * pi * w)",
        "y ~ np.where(x > np.median(x), 1, 0) + np.power(z, 2) + I((w > 1).astype(int))",
        "y ~ poly(x, z, degree=2) + polym(w, year) + I(wins > mean(wins, na.rm=TRUE))",
        "y ~ bs(x, df=5, Boundary.knots=c(-3, 3)) + cut(z, 3, ordered_result=TRUE)",
        "y ~ I(party.str.startswith('l')) + I(x.clip(-1, 1)) + I(z > z.quantile(0.25))",
    ],
)
def test_documented_formulas_need_no_trust(formula, path):
    fit = quiet_fit(formula, table(), kernel="none")
    fit.save(path)
    np.testing.assert_array_equal(polgp.load(path).predict(), fit.predict())


def test_every_function_of_formulas_is_on_the_list():
    listed = {name for own in vars(allowed).values() if isinstance(own, set) for name in own}
    assert set(expressions.FUNCTIONS) - listed == {"I", "c", "seq", "interaction", "as_Date"}


@pytest.mark.parametrize(
    ("name", "field", "template"),
    [
        ("release1/python", "code", "{run}{old}"),
        ("release1/lags", "code", "{run}{old}"),
        ("version2/curve", "code", "{run}{old}"),
        ("version2/gaussian", "formula", "{old} + I({run}z)"),
        ("version2/gaussian", "formula", "{old} + gp(z, ard={run}1)"),
        ("version2/curve", "formula", "{old} + {run}z"),
        ("version2/curve", "a", "{old} + I({run}z)"),
        ("version2/noise", "noise", "{old} + I({run}z)"),
        ("version2/zeros", "zero", "{old} + I({run}z)"),
        ("version1/gaussian", "formula", "{old} + I({run}z)"),
        ("version1/noise", "noise", "{old} + I({run}z)"),
        ("release1/did_subset", "controls", "{old} + I({run}z)"),
        ("release1/rd_fuzzy", "controls", "{old} + I({run}w)"),
    ],
)
def test_code_is_refused_wherever_it_stands(name, field, template, path, payload):
    def change(old):
        return template.format(run=payload, old=old) if isinstance(old, str) else old

    with pytest.raises(FileError, match=r"savetxt.*trust=True"):
        polgp.load(altered(path, name, field, change))


def test_the_payload_does_run_when_it_is_trusted(path, payload):
    altered(path, "version1/gaussian", "formula", lambda old: f"{old} + I({payload}z)")
    with pytest.raises(FileError):
        polgp.load(path, trust=True)
    path.with_name("written").unlink()


def test_text_that_a_refit_would_write_into_a_formula_is_checked(path, payload):
    for field, new in [("curves", [f"I({payload}z)"]), ("kernel", [payload]), ("subset", payload)]:
        with pytest.raises(FileError):
            polgp.load(altered(path, "release1/did_subset", field, lambda _, new=new: new))


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize(
    ("name", "field", "old", "new"),
    [
        ("release1/python", "formula", "np.log(w)", "sqrt(w)"),
        ("release1/python", "code", "** 2", "** 2 * (1 + (_column2_ > 9))"),  # the same at the data
        ("release1/bases", "formula", "scale(y)", "y"),
        ("release1/lags", "formula", "lead(z)", "lag(z)"),
        ("version2/gaussian", "formula", "party", "unit"),
        ("version2/curve", "formula", "a + b", "a - b"),
        ("version2/noise", "noise", "gp(x)", "gp(z)"),
    ],
)
def test_the_formula_shown_is_the_one_evaluated(name, field, old, new, trust, path):
    altered(path, name, field, lambda own: own.replace(old, new) if isinstance(own, str) else own)
    with pytest.raises(FileError, match="is not its formula"):
        polgp.load(path, trust=trust)


def test_a_learnt_value_cannot_replace_a_column(path):
    altered(path, "release1/python", "state", lambda _: {"dict": [[1, 2.0]]})
    with pytest.raises(FileError, match="cannot have learnt"):
        polgp.load(path)


@contextmanager
def refused_in_little_memory():
    tracemalloc.start()
    try:
        with pytest.raises(FileError):
            yield
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


# Each would take about 100 MB: enough to see, and no harm if a guard fails.
@pytest.mark.parametrize(
    "code",
    [
        "2 ** 800000000",
        "1 << 800000000",
        "'a' * 100000000",
        "c(1) * 12000000",
        "as_Date(None) * 12000000",
        "as_character(_column1_) * 200000",
        "ifelse(_column1_ > 0, 'a', 'b').astype('U800000')",
        "'%100000000d' % 1",
        "seq(0, 1, length_out=4000000)",
        "poly(_column1_, 400000)",
        "ns(_column1_, knots=seq(0, 1, length_out=3500))",
    ],
)
def test_no_expression_asks_for_much_memory(code, path):
    altered(path, "version2/linear", "code", lambda old: code if "scale" in old else old)
    with refused_in_little_memory():
        polgp.load(path)


@pytest.mark.parametrize(
    "node",
    [
        {"frame": [[], {"range index": [0, 10**7, 1, None]}, []]},
        {"fraction": ["1e9999999"]},
        {"scalar": ["|S1", {"bytes": ["61"]}]},
        {"zone": ["dateutil/../zone"]},
        {"distribution": ["describe", [[1, 2]], {"dict": []}]},
        {"distribution": ["norm", [[1, 2]], {"dict": []}]},
        {"date part": {"date": "x", "part": "to_series"}},
        {"indicators": {"codes": [{"objects": [[1], [10**8]]}]}},
    ],
    ids=lambda node: next(iter(node)),
)
def test_other_values_are_held_to_what_save_writes(node, path):
    altered(path, "version2/linear", "notes", lambda _: [node])
    with refused_in_little_memory():
        polgp.load(path)


def test_no_array_or_member_is_larger_than_its_bytes_allow(path):
    members = members_of("version2/linear")
    for shape, dtype in [((12_000_000,), "<f8"), ((10**9, 0), "<f8"), ((10**9,), "|V0")]:
        header = io.BytesIO()
        fields = {"shape": shape, "descr": dtype, "fortran_order": False}
        np.lib.format.write_array_header_1_0(header, fields)
        write(path, members | {"arrays/0.npy": header.getvalue()})
        with refused_in_little_memory():
            read_archive(path)
    write(path, members, compression=zipfile.ZIP_BZIP2)
    with pytest.raises(FileError, match="compressed in another way"):
        polgp.load(path)


@pytest.mark.parametrize("values", [pa.array([1, 2]), pa.array(["a", "b"]).dictionary_encode()])
def test_a_compressed_arrow_column_is_refused(values):
    def stream(compression):
        columns, sink = pa.table({"values": values}), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with pa.ipc.new_stream(sink, columns.schema, options=options) as writer:
            writer.write_table(columns)
        return np.frombuffer(sink.getvalue(), np.uint8)

    assert list(read_arrow(stream(None))) == values.to_pylist()
    with pytest.raises(ValueError, match="compressed"):
        read_arrow(stream("zstd"))


def test_a_formula_that_expands_without_end_is_refused(path, monkeypatch):
    inside.override(monkeypatch, most_untrusted_terms=100)
    crossed = " * ".join(f"I(x + {j})" for j in range(10))
    with pytest.raises(FileError, match="expands to over"):
        polgp.load(altered(path, "version2/linear", "formula", lambda _: f"y ~ {crossed}"))


@cache
def watched():
    """Python's audit events, while the list is not empty. A hook cannot be removed."""
    lists = []
    sys.addaudithook(lambda *event: lists and lists[0].append(event))
    return lists


def touches(event, arguments, folder):
    if event == "open":  # imports and time zones are read from elsewhere
        writes = isinstance(arguments[1], str) and set(arguments[1]) & set("wax+")
        is_cache = "__pycache__" in str(arguments[0])
        return (writes and not is_cache) or str(folder / "written") in str(arguments[0])
    return event.startswith(("os.system", "os.remove", "subprocess", "socket", "pickle"))


def some_expression(rng, target, depth=3):
    leaves = ["x", "_column1_", "z", "2", "0.5", "TRUE", "np", "contr", "float", repr(target)]
    if not depth or rng.random() < 0.2:
        return rng.choice(leaves)
    a, b = (some_expression(rng, target, depth - 1) for _ in "ab")
    function = rng.choice([*expressions.FUNCTIONS, "_call", "np.log", "np.where"])
    writer = rng.choice(["to_csv", "tofile", "dump", "to_pickle"])
    return rng.choice(
        [
            f"{function}({a})",
            f"{function}({a}, {b})",
            f"({a} {rng.choice(['+', '*', '/', '>', '%', '@', 'and'])} {b})",
            f"({a}).{rng.choice(['mean', 'abs', '__class__', 'copy'])}()",
            f"np.{rng.choice(['save', 'savetxt', 'savez'])}({target!r}, [{a}])",
            f"np.{rng.choice(['load', 'loadtxt', 'fromfile'])}({target!r})",
            f"({a}).{writer}({target!r})",
            f"({a}).agg({writer!r}, 0, {target!r})",
            f"({a}).pipe(np.save, {b})",
            f"[{a} for x in [{b}]][0]",
            f"(lambda: {a})()",
        ]
    )


FUZZED = [
    *("version1/linear", "version1/priors", "version2/linear", "version2/curve", "version2/priors"),
    *("version2/absorbed_counts", "release1/lags", "release1/r_functions", "release1/spells"),
    *("release1/rd_fuzzy", "release1/did_subset", "release1/ate_by", "release1/irt_long"),
]
ODD = [None, True, -1, 0, 7, 10**12, 0.5, "", "x", [], [[]], {}, {"array": 0}, {"shared": 0}]


@pytest.mark.parametrize("name", FUZZED)
def test_a_file_altered_at_random_gives_a_fit_or_a_file_error(name, path, rounds=6):
    rng, target, refused = random.Random(name), path.with_name("written").as_posix(), 0
    for turn in range(rounds):
        document = json.loads(members_of(name)["fit.json"])
        every = list(places(document["content"]))
        texts = [(n, k) for n, k in every if k in ("code", "formula", "controls", "noise")]
        if turn % 2 and texts:
            (node, key), code = rng.choice(texts), some_expression(rng, target)
            node[key] = code if key == "code" else f"{node[key] or '~ 1'} + I({code})"
        else:
            (node, key), (other, place) = rng.choice(every), rng.choice(every)
            node[key] = json.loads(json.dumps(rng.choice([other[place], rng.choice(ODD), target])))
        write(path, members_of(name), document)
        watched().append(events := [])
        try:
            found = polgp.load(path)
            assert isinstance(found, polgp.GPResults | polgp.Effects | polgp.IRTResults)
        except FileError:
            refused += 1
        finally:
            watched().clear()
        assert events and not [own for own in events if touches(*own, path.parent)]
    assert refused and list(path.parent.iterdir()) == [path]
