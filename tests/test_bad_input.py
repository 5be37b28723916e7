"""Bad input gets an error that names the tensor and the way out."""

import numpy as np
import pytest

import nngen_like as ng

ONE, TWO = (1, 1, 1, 1), (1, 2, 2, 1)
IMAGE, FILTER = (1, 4, 4, 3), (2, 3, 3, 3)
PIXELS, WEIGHTS = np.ones(IMAGE, int), np.ones(FILTER, int)


def tensor(name="image", shape=IMAGE, dtype=ng.int8):
    return ng.placeholder(dtype, shape, name)


def layer(weights=WEIGHTS, shape=FILTER, strides=ONE, **options):
    kernel = ng.variable(ng.int8, shape, "kernel")
    if weights is not None:
        kernel.set_value(weights)
    return ng.conv2d(tensor(), kernel, strides, name="layer", **options)


def simulate(weights=WEIGHTS, pixels=PIXELS, **options):
    return ng.simulate([layer(weights)], {"image": pixels}, **options)


def generate(name="top", **config):
    return ng.to_verilog([layer()], name, config=config, silent=True)


def export(weights):
    result = layer(weights)
    ng.to_verilog([result], "top", silent=True)
    return ng.export_ndarray([result])


def twins():
    return [ng.add(tensor("twin"), tensor("twin"))]


# fmt: off
REFUSALS = {
    "channels differ": (lambda: layer(None, (2, 3, 3, 5)), "'image'", "3 channels", "'kernel'", "takes 5"),
    "bias of a wrong length": (lambda: layer(bias=tensor("offsets", (3,))), "'layer'", "'offsets'", "(1,) or (2,)"),
    "kernel over the image": (lambda: layer(None, (2, 5, 5, 3), padding="VALID"), "'layer'", "add padding"),
    "image of three axes": (lambda: ng.max_pool(tensor(shape=(4, 4, 3)), TWO, TWO), "'image'", "four axes"),
    "matmul sizes differ": (lambda: ng.matmul(tensor("a", (2, 3)), tensor("b", (4, 3))), "'a'", "'b'", "transposed_b"),
    "matmul of an image": (lambda: ng.matmul(tensor(), tensor("b", (3, 3))), "'image'", "reshape"),
    "no broadcast": (lambda: ng.add(tensor("a", (2, 3)), tensor("b", (2, 4))), "'a' (2, 3)", "'b' (2, 4)", "reshape"),
    "reshape loses elements": (lambda: ng.reshape(tensor(), (5, -1)), "'image'", "48 elements"),
    "concat shapes differ": (lambda: ng.concat([tensor(), tensor("b", (1, 5, 4, 3))], 3), "'b'", "axis 3 only"),
    "concat types differ": (lambda: ng.concat([tensor(), tensor("b", dtype=ng.int16)], 3), "'b'", "one dtype"),
    "concat on no axis": (lambda: ng.concat([tensor()], 4, name="joined"), "'joined'", "-4 to 3"),
    "empty axis": (lambda: tensor(shape=(1, 0)), "'image'", ">= 1"),
    "value of a wrong size": (lambda: layer(np.ones(5)), "'kernel'", "54 elements"),

    "par 3": (lambda: ng.relu(tensor(), name="act", par=3), "'act'", "par must be a power of two", "not 3"),
    "par 0": (lambda: ng.relu(tensor(), name="act", par=0), "'act'", "par must be a power of two", "not 0"),
    "par 3 set later": (lambda: ng.max_pool(tensor(), TWO, TWO, name="p").attribute(par=3), "'p'", "power of two"),
    "par_ich 3": (lambda: layer(par_ich=3), "'layer'", "par_ich must be a power of two"),
    "par_och 0 set later": (lambda: layer().attribute(par_och=0), "'layer'", "par_och must be a power of two"),
    "par_col 0": (lambda: layer(par_col=0), "'layer'", "par_col must be an integer >= 1"),
    "par_left_col 3": (
        lambda: ng.matmul(tensor("a", (2, 2)), tensor("b", (2, 2)), name="fc", par_left_col=3),
        "'fc'", "par_left_col must be a power of two",
    ),
    "par_left_row 0 set later": (
        lambda: ng.matmul(tensor("a", (2, 2)), tensor("b", (2, 2)), name="fc").attribute(par_left_row=0),
        "'fc'", "par_left_row must be an integer >= 1",
    ),
    "strides of two axes": (lambda: layer(strides=(1, 1)), "'layer'", "(1, rows, columns, 1)"),
    "unknown padding": (lambda: layer(padding="same"), "'layer'", "'SAME'"),
    "negative shift": (lambda: layer(rshift_out=-1), "'layer'", "rshift_out", ">= 0"),
    "activation by name": (lambda: layer(act_func="relu"), "'layer'", "ng.relu"),
    "float slope": (lambda: ng.leaky_relu(tensor(), 0.1), "leaky_relu", "slope=13 and rshift=7"),
    "serial windows overlap": (lambda: ng.max_pool_serial(tensor(), TWO, ONE, name="p"), "'p'", "drop '_serial'"),
    "NumPy's type": (lambda: tensor(dtype=np.int8), "'image'", "ng.int8"),
    "type too wide": (lambda: ng.dtype_int(65), "1 to 64 bits"),
    "array as an operand": (lambda: ng.add(tensor(), PIXELS, name="sum"), "'sum'", "ng.constant"),

    "missing weights": (lambda: simulate(None), "'kernel'", "set_value"),
    "float weights": (lambda: simulate(WEIGHTS / 2), "'kernel'", "floats", "quantize"),
    "NaN weights": (lambda: simulate(WEIGHTS * np.nan), "'kernel'", "floats"),
    "weights out of range": (lambda: simulate(WEIGHTS * 128), "'kernel'", "-128..127", "wider dtype"),
    "float weights in eval": (lambda: ng.eval([layer(WEIGHTS / 2)], image=PIXELS), "'kernel'", "quantize"),
    "float weights exported": (lambda: export(WEIGHTS / 2), "'kernel'", "quantize"),
    "weights out of range exported": (lambda: export(WEIGHTS * -129), "'kernel'", "-128..127"),
    "export before generation": (lambda: ng.export_ndarray([layer()]), "'kernel'", "to_verilog"),

    "input not fed": (lambda: ng.simulate([layer()]), "'image'", "feed it by name"),
    "input misspelt": (lambda: ng.simulate([layer()], {"imgae": PIXELS}), "'imgae'", "'image'"),
    "inputs not a dict": (lambda: ng.simulate([layer()], PIXELS), "dict"),
    "input out of range": (lambda: simulate(pixels=PIXELS * 255), "'image'", "-128..127"),
    "NCHW fed": (lambda: simulate(pixels=np.ones((1, 3, 4, 4), int)), "'image'", "(1, 3, 4, 4)", "transpose"),
    "NCHW fed to eval": (lambda: ng.eval([layer()], image=np.ones((1, 3, 4, 4), int)), "'image'", "transpose"),
    "batch fed to hardware": (lambda: simulate(pixels=np.ones((2, 4, 4, 3), int)), "'image'", "exactly (1, 4, 4, 3)"),
    "ragged lists fed": (lambda: simulate(pixels=[[1, 2], [3]]), "'image'", "one length"),
    "one name twice in eval": (lambda: ng.eval(twins(), twin=PIXELS), "'twin'", "its own name"),
    "one name twice in Verilog": (lambda: ng.to_verilog(twins(), "top"), "'twin'", "its own name"),
    "no outputs": (lambda: ng.to_verilog([], "top"), "outputs"),

    "module name with a dash": (lambda: generate("my-net"), "'my-net'", "Verilog"),
    "module name with a digit first": (lambda: generate("3layers"), "'3layers'", "Verilog"),
    "module name is a keyword": (lambda: generate("module"), "'module'", "Verilog"),
    "module name in simulate": (lambda: simulate(name="my net"), "'my net'", "Verilog"),
    "bus width": (lambda: generate(maxi_datawidth=48), "maxi_datawidth", "32, 64, 128, 256, 512"),
    "no multipliers": (lambda: generate(multipliers=0), "multipliers", "1 or more"),
    "chunk under the bus": (lambda: generate(offchipram_chunk_bytes=2), "offchipram_chunk_bytes", "multiple"),
    "unknown simulator": (lambda: simulate(simulator="modelsim"), "'modelsim'", "'icarus' or 'verilator'"),
}
# fmt: on


@pytest.mark.parametrize("case", REFUSALS)
def test_refusal_names_the_cause_and_the_way_out(case):
    action, *fragments = REFUSALS[case]
    with pytest.raises(ng.InputError) as refusal:
        action()
    assert [fragment for fragment in fragments if fragment not in str(refusal.value)] == [], str(refusal.value)


@pytest.mark.parametrize(("simulator", "package"), [("icarus", "iverilog"), ("verilator", "verilator")])
def test_a_missing_simulator_says_how_to_install_it(simulator, package, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ng.InputError, match=f"apt install {package}"):
        simulate(simulator=simulator)


def test_an_unknown_config_key_warns_with_the_nearest():
    with pytest.warns(UserWarning, match="'maxi_data_width'.*did you mean 'maxi_datawidth'"):
        generate(maxi_data_width=64)


def test_unset_weights_export_as_zeros_with_a_warning():
    with pytest.warns(UserWarning, match="set_value.*'kernel'"):
        assert not export(None).any()
