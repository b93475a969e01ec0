import json

import pytest

from hlo_samples import LAYER, NEW, OLD
from support import SHARED
from tensorbench_cudnn.denylist import Ban, Denylist, Platform, add_bans, denylist_path
from tensorbench_shapes import Layer
from tensorbench_shapes.generated import generated_tests
from tensorbench_shapes.hlo import hlo_of, parse_hlo

VOLTA, HOPPER = Platform((7, 0), (7, 6, 2), "9000"), Platform((9, 0), (9, 19, 0))
FOUR = [Ban(id, tensor_ops, classic=True) for id in (0, 1) for tensor_ops in (False, True)]


def test_entries_accumulate_where_they_apply(tmp_path):
    def entry(algos, hlo=OLD, more="", patch="patch: 2"):
        version = f"cc {{ major: 7 }} cudnn_version {{ major: 7 minor: 6 {patch} }}"
        return f"entries {{ hlo: {json.dumps(hlo)} {version} {more} algos: [{algos}] }}\n"

    (tmp_path / "list").write_text(
        entry("{}, {tensor_ops: true}", more='blas_version: "9000"')
        + entry("{id: 5}", hlo="nonsense")
        + entry("{id: 6}", more='blas_version: "1"')
        + entry("{id: 7}", patch="")
        + entry("{id: 1}, {id: 1 tensor_ops: true}", more="backend_config { a { b: kNone } }")
    )
    denylist = Denylist(tmp_path / "list")
    assert denylist.bans(LAYER, VOLTA) == FOUR
    assert denylist.bans(LAYER, HOPPER) == []

    # An entry whose convolution cannot be read is no error, and denies nothing.
    with pytest.raises(ValueError, match="expected"):
        parse_hlo("nonsense")
    (tmp_path / "unreadable").write_text(entry("{id: 5}", hlo="nonsense"))
    assert Denylist(tmp_path / "unreadable").bans(LAYER, VOLTA) == []


@pytest.mark.skipif(not SHARED.exists(), reason="the shared data is absent")
@pytest.mark.parametrize(("name", "count"), [("2020", 4), ("with_backend_config", 6)])
def test_xlas_own_files(name, count):
    x, w = (256, 4, 224, 224), (64, 4, 7, 7)
    layer = Layer(x, w, dtype="float16", layout="nhwc", padding=3, stride=2)
    bans = Denylist(SHARED / "data" / "xla" / f"denylist_{name}.pbtxt").bans(layer, VOLTA)
    assert (bans[:4], len(bans)) == (FOUR, count)


def test_writing_keeps_what_is_there_and_hides_classic_algorithms_from_xla(tmp_path):
    path, engine, classic = tmp_path / "list", Ban(28), Ban(1, tensor_ops=True, classic=True)
    path.write_text("# mine")
    for _ in range(2):
        add_bans(path, LAYER, VOLTA, FOUR)
        add_bans(path, LAYER, HOPPER, [classic, engine])
    denylist = Denylist(path)
    assert (denylist.bans(LAYER, VOLTA), denylist.bans(LAYER, HOPPER)) == (FOUR, [engine, classic])
    assert denylist.denies(LAYER, HOPPER, Ban(28, tensor_ops=True))
    assert not denylist.denies(LAYER, HOPPER, Ban(28, classic=True))
    assert path.read_text().startswith("# mine\n")
    assert path.read_text().count("entries") == 2


def test_a_written_convolution_is_found_again(tmp_path):
    for number, (_, layer, *_) in enumerate(generated_tests()[::3]):
        add_bans(tmp_path / str(number), layer, HOPPER, [Ban(3)])
        assert Denylist(tmp_path / str(number)).bans(layer, HOPPER) == [Ban(3)]


@pytest.mark.parametrize(
    ("text", "cause"), [("entries {", "line 1"), ("other { }", "other"), ("entries { }", "no hlo")]
)
def test_a_bad_denylist_is_an_error(tmp_path, text, cause):
    (tmp_path / "list").write_text(text)
    with pytest.raises(ValueError, match=f"list: .*{cause}"):
        Denylist(tmp_path / "list")


@pytest.mark.parametrize("word", ["denylist", "blacklist"])
def test_the_flag_wins_over_xla_flags(word):
    environment = {"XLA_FLAGS": f"--other=1 --xla_gpu_algorithm_{word}_path='a b'"}
    assert (denylist_path(None, environment), denylist_path("c", environment)) == ("a b", "c")
    assert denylist_path(None, {}) is None


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("cc { major: 7 } cudnn_verison { major: 7 } algos { id: 1 }", "line 4: .*cudnn_verison"),
        ("cc { major: 7 } cudnn_version { major: 7 } algos { algo_id: 1 }", "algo_id"),
        ("cudnn_version { major: 7 } algos { id: 1 }", "entry 1 has no cc"),
    ],
)
def test_a_slip_in_a_denylist_is_an_error(tmp_path, fields, cause):
    config = 'backend_config {\n new_field: { name: "}" }\n}'
    (tmp_path / "list").write_text(f'entries {{ hlo: "backend_config" {config}\n{fields} }}')
    with pytest.raises(ValueError, match=cause):
        Denylist(tmp_path / "list")


@pytest.mark.parametrize(
    ("flags", "path"),
    [
        ("--a=1\n{flag}=old\r\n\t{flag}=new\n", "new"),
        ("{flag}=old {flag}=", None),
        (r'{flag}="a \"b\""', 'a "b"'),
        (r"{flag}='a\ b'", r"a\ b"),
        (r"--a=it's {flag}=a\b", r"a\b"),
        ("--a='x {flag}=quoted'", None),
        ("{flag}=new\n# {flag}=old", "new"),
    ],
)
def test_xla_flags_are_read_as_xla_does_and_may_be_in_a_file(tmp_path, flags, path):
    flags = flags.format(flag="--xla_gpu_algorithm_denylist_path")
    (tmp_path / "flags").write_text(flags)
    for value in (flags, str(tmp_path / "flags")):
        assert denylist_path(None, {"XLA_FLAGS": value}) == path


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("no/such/file", "names a file: no/such/file: No such file"),
        ("/dev/zero", "larger than 16 MiB"),
        ("--a 1 --xla_gpu_algorithm_denylist_path=x", "XLA stops at '1'"),
    ],
)
def test_xla_flags_that_xla_cannot_follow_are_an_error(flags, cause):
    with pytest.raises(ValueError, match=f"XLA_FLAGS.*{cause}"):
        denylist_path(None, {"XLA_FLAGS": flags})


def test_an_entry_is_written_as_xla_looks_it_up(tmp_path):
    add_bans(tmp_path / "list", LAYER, HOPPER, [Ban(28)])
    line = (
        "(f16[8,5,5,6]{3,2,1,0}, u8[0]{0}) "
        "custom-call(f16[8,9,9,4]{3,2,1,0}, f16[6,3,3,4]{3,2,1,0}), "
        "window={size=3x3 stride=2x2 pad=1_1x1_1}, dim_labels=b01f_o01i->b01f, "
        'custom_call_target="__cudnn$convForward"'
    )
    assert " ".join((tmp_path / "list").read_text().split()) == (
        f"entries {{ hlo: {json.dumps(line)} "
        "backend_config { cudnn_conv_backend_config { conv_result_scale: 1 } } "
        "cc { major: 9 minor: 0 } cudnn_version { major: 9 minor: 19 patch: 0 } "
        "algos { id: 28 } }"
    )


def test_xlas_own_precision_and_scale_are_written_back(tmp_path):
    precise = OLD.replace("custom_call_t", "operand_precision={highest,highest}, custom_call_t")
    assert hlo_of(parse_hlo(precise)) == precise
    add_bans(tmp_path / "list", parse_hlo(NEW), HOPPER, [Ban(1)])
    assert "conv_result_scale: 0.5 }" in (tmp_path / "list").read_text()


def test_a_ban_that_xla_would_not_find_is_written_again(tmp_path):
    path = tmp_path / "list"
    versions = "cc { major: 9 } cudnn_version { major: 9 minor: 19 }"
    path.write_text(f"entries {{ hlo: {json.dumps(hlo_of(LAYER))} {versions} algos {{ id: 1 }} }}")
    for layer in [LAYER, parse_hlo(OLD)] * 2:
        add_bans(path, layer, HOPPER, [Ban(1)])
    assert [path.read_text().count(word) for word in ("entries", "conv_result_scale")] == [3, 2]


def test_the_newer_version_fields_are_read_and_kept_to(tmp_path):
    path = tmp_path / "list"
    path.write_text(
        f"entries {{ hlo: {json.dumps(OLD)} cc {{ major_version: 8 minor_version: 6 }} "
        "cudnn_version { major_version: 9 minor_version: 10 patch_version: 2 } algos { id: 1 } }"
    )
    ampere = Platform((8, 6), (9, 10, 2))
    add_bans(path, LAYER, ampere, [Ban(2)])
    assert Denylist(path).bans(LAYER, ampere) == [Ban(1), Ban(2)]
    assert Denylist(path).bans(LAYER, Platform((8, 6), (9, 10, 0))) == []
    assert "major:" not in path.read_text()
