"""Each family's graphs, as cria writes them for an NPU and with its properties, pass Intel's
compiler for every platform. No NPU runs them. `-s` shows the times and the sizes."""

import functools

import pytest
from e2e.openvino_checks import is_whole
from e2e.openvino_runtime import FAMILIES, WithIntel, default_model
from npu import PLATFORMS, Compiler, graphs_for_npu

# The smaller Gemma 3n has the same ops in a seventh of the layers.
NAMES = [name.replace("gemma3n", "gemma3n-small") for name in FAMILIES]


@pytest.fixture(scope="module")
def compiler(cria):
    return Compiler(cria.path.parent / "tools")


@pytest.fixture(scope="module")
def real_graphs(cria, tmp_path_factory):
    """The default model's, for a setting of --openvino-weights."""

    @functools.cache
    def write(weights):
        intel = functools.partial(WithIntel, cria, tmp_path_factory.mktemp(weights))
        return graphs_for_npu(intel, "-m", default_model(cria), "--openvino-weights", weights)[0]

    return write


def check(compiler, graphs, platform):
    """Returns the bytes of all the results."""
    results = [compiler(graph, platform) for graph in graphs]
    for graph, result in zip(graphs, results, strict=True):
        assert not result.complaint, f"{graph.xml}: {result.complaint}"
    size, seconds = sum(r.size for r in results), sum(r.seconds for r in results)
    print(f"{len(graphs)} graphs: {seconds:.0f} s, {size / 2**20:.1f} MiB")
    return size


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("name", NAMES)
def test_a_family_compiles(compiler, intel, tiny, name, platform):
    graphs, log = graphs_for_npu(intel, "-m", tiny(name, "q8_0"), "--spec-type", "none")
    assert is_whole(log)
    check(compiler, graphs, platform)


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("name", ["gemma4", "qwen35"])
def test_the_first_start_check_compiles(compiler, intel, tiny, name, platform):
    graphs, _ = graphs_for_npu(intel, "-m", tiny(name, "q8_0"), with_check=True)
    check(compiler, graphs, platform)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_default_model_compiles(compiler, real_graphs, platform):
    """Its output, its first layers and its last. Those between take minutes, and are alike."""
    head, first, *_, last = real_graphs("file")
    check(compiler, [head, first, last], platform)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_4_bits_stay_small_in_the_compiler_s_result(compiler, real_graphs, platform):
    small, large = (check(compiler, real_graphs(way)[-1:], platform) for way in ("4bit", "file"))
    assert small < large / 2


@pytest.mark.parametrize(
    ("sound", "wrong"),
    [
        ("type='Swish'", "type='Swash'"),  # OpenVINO cannot read it.
        ("shape='32,", "shape='-1,"),  # Only the NPU's compiler objects.
    ],
)
def test_a_corrupted_graph_does_not_compile(compiler, intel, tiny, sound, wrong):
    (*_, graph), _ = graphs_for_npu(intel, "-m", tiny("llama", "q8_0"))
    graph.xml.write_text(graph.xml.read_text().replace(sound, wrong))
    with pytest.raises(AssertionError, match="started"):
        check(compiler, [graph], "4000")
