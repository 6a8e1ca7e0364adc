"""Upstream programs, spelled as mlir-opt, torch-mlir and IREE spell them. Each is a `@main`."""

import re

import ml_dtypes
import numpy as np

DTYPES = {"i1": bool, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
DTYPES |= {"f64": np.float64, "i8": np.int8, "i32": np.int32, "i64": np.int64}


def tensor(shape):
    """`2x3` is of f32, and `2x3xi8` names its element type."""
    return f"tensor<{shape if re.search('[if]', shape) else f'{shape}xf32'.lstrip('x')}>"


def program(inputs, outputs, body):
    """The inputs are `%a`, `%b` and so on, and the results `%y`, `%z`. `$a` is the type of `%a`."""
    given, returned = ([tensor(each) for each in part.split(" ")] for part in (inputs, outputs))
    types = dict(zip("abcdef", given, strict=False)) | dict(zip("yz", returned, strict=False))
    body = re.sub(r"\$([a-z])", lambda match: types[match[1]], body)
    arguments = ", ".join(f"%{name}: {type_}" for name, type_ in zip("abcdef", given, strict=False))
    results = ", ".join(returned)
    return f"""func.func @main({arguments}) -> ({results}) {{
      {body}
      return {", ".join(["%y", "%z"][: len(returned)])} : {results}
    }}\n"""


def example(text, open_size=3):
    """Arrays for the inputs, and one like each result."""
    random = np.random.default_rng(0)

    def array(type_):
        *sizes, element = type_.split("x")
        shape = [open_size if size == "?" else int(size) for size in sizes]
        values = random.uniform(-2, 2, shape) if "f" in element else random.integers(-9, 9, shape)
        return np.array(values > 0 if element == "i1" else values).astype(DTYPES[element])

    header = re.search(r"@main\((.*?)\) -> (.*) \{", text)
    return [list(map(array, re.findall(r"tensor<(.*?)>", part))) for part in header.groups()]


def named(name, shapes, options="", after=""):
    *ins, out = shapes.split(" ")
    letters = "abcdef"[: len(ins) + 1]
    values, types = (", ".join(sign + each for each in letters[:-1]) for sign in "%$")
    last = letters[-1]
    body = f"%y = linalg.{name} {options} ins({values} : {types}) outs(%{last} : ${last})"
    return program(shapes, out, f"{body} {after or '-> $y'}")


def generic(shapes, maps, body, results=1, before=""):
    """`maps` is as in `ik kj ij`, or `i+k,j ...`. The elements are `%p`, `%q` and so on."""
    parts, letters = shapes.split(" "), "abcdef"[: shapes.count(" ") + 1]
    indices = [each.split(",") if re.search("[,+*-]", each) else each for each in maps.split(" ")]
    loops = sorted(set(re.findall("[a-z]", maps)))
    kinds = ", ".join('"parallel"' if each in indices[-1] else '"reduction"' for each in loops)
    listed = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(x)})>" for x in indices)

    def group(word, names):
        values, types = (", ".join(sign + each for each in names) for sign in "%$")
        return f"{word}({values} : {types})" if names else ""

    elements = [re.search(r"b?[if]\d+", tensor(each))[0] for each in parts]
    arguments = ", ".join(
        f"%{name}: {type_}" for name, type_ in zip("pqrstu", elements, strict=False)
    )
    text = f"""{before}
      {", ".join(["%y", "%z"][:results])} = linalg.generic
        {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}
        {group("ins", letters[:-results])} {group("outs", letters[-results:])} {{
      ^bb0({arguments}):
        {body.replace(";", chr(10))}
        linalg.yield {", ".join(["%v", "%w"][:results])} : {", ".join(elements[-results:])}
      }} -> ({", ".join(["$y", "$z"][:results])})"""
    return program(shapes, " ".join(parts[-results:]), text)


def _steps(rank, stride=2, dilation=1):
    type_ = f"vector<{rank}xi64>"
    return f"{{dilations = dense<{dilation}> : {type_}, strides = dense<{stride}> : {type_}}}"


_FMA = "%m = arith.mulf %p, %q : f32; %v = arith.addf %r, %m : f32"
_ARGMAX = """%i = linalg.index 1 : index; %n = arith.index_cast %i : index to i64
    %v = arith.maximumf %p, %q : f32; %g = arith.cmpf ogt, %p, %q : f32
    %w = arith.select %g, %n, %r : i64"""

# For each, the operation that must do its work in the graph, and the text.
PROGRAMS = {
    "matmul": ("matmul", named("matmul", "3x4 4x5 3x5")),
    "matmul_open": ("matmul", named("matmul", "?x4 4x? ?x?")),
    "matmul_i8": ("matmul", named("matmul", "3x4xi8 4x5xi8 3x5xi32")),
    "matmul_unsigned": ("matmul", named(
        "matmul", "3x4xi8 4x5xi8 3x5xi32", "{cast = #linalg.type_fn<cast_unsigned>}")),
    "matmul_transpose_a": ("matmul", named("matmul_transpose_a", "4x3 4x5 3x5")),
    "matmul_transpose_b": ("matmul", named("matmul_transpose_b", "3x4 5x4 3x5")),
    "batch_matmul": ("matmul", named("batch_matmul", "2x3x4 2x4x5 2x3x5")),
    "batch_transpose_a": ("matmul", named("batch_matmul_transpose_a", "2x4x3 2x4x5 2x3x5")),
    "batch_transpose_b": ("matmul", named("batch_matmul_transpose_b", "2x3x4 2x5x4 2x3x5")),
    "batch_reduce": ("matmul", named("batch_reduce_matmul", "2x3x4 2x4x5 3x5")),
    "matvec": ("matmul", named("matvec", "3x4 4 3")),
    "vecmat": ("matmul", named("vecmat", "4 4x5 5")),
    "batch_matvec": ("matmul", named("batch_matvec", "2x3x4 2x4 2x3")),
    "batch_vecmat": ("matmul", named("batch_vecmat", "2x4 2x4x5 2x5")),
    "dot": ("reduce", named("dot", "4 4 f32")),
    "mmt4d": ("matmul", named("mmt4d", "2x3x4x5 6x3x7x5 2x6x4x7")),
    "conv_1d": ("conv", named("conv_1d", "9 3 7")),
    "conv_2d": ("conv", named("conv_2d", "6x7 3x2 4x6")),
    "conv_ncw": ("conv", named("conv_1d_ncw_fcw", "2x3x9 4x3x3 2x4x4", _steps(1))),
    "conv_nchw": ("conv", named("conv_2d_nchw_fchw", "2x3x8x9 4x3x3x2 2x4x3x4", _steps(2))),
    "conv_cropped": ("conv", named("conv_2d_nchw_fchw", "2x3x9x9 4x3x3x2 2x4x2x2", _steps(2))),
    "conv_nhwc": ("conv", named("conv_2d_nhwc_hwcf", "1x8x9x3 3x2x3x4 1x4x7x4", _steps(2, 1, 2))),
    "conv_fhwc": ("conv", named("conv_2d_nhwc_fhwc", "?x8x9x3 4x3x2x3 ?x3x4x4", _steps(2))),
    "conv_gfchw": ("conv", named(
        "conv_2d_ngchw_gfchw", "1x2x3x5x5 2x4x3x3x3 1x2x4x2x2", _steps(2))),
    "conv_fgchw": ("conv", named("conv_2d_ngchw_fgchw", "1x2x3x3x3 4x2x3x3x3 1x2x4x1x1")),
    "quantized": ("matmul", named("quantized_matmul", "3x4xi8 4x5xi8 i32 i32 3x5xi32")),
    "conv_q": ("conv", named("conv_2d_nhwc_hwcf_q", "1x4x4x3xi8 3x3x3x2xi8 i32 i32 1x2x2x2xi32")),
    "conv_3d": ("conv", named("conv_3d_ncdhw_fcdhw", "1x2x4x5x6 3x2x2x3x2 1x3x2x2x3", _steps(3))),
    "depthwise": ("conv", named("depthwise_conv_2d_nchw_chw", "1x3x7x7 3x3x3 1x3x3x3", _steps(2))),
    "depthwise_m": ("conv", named(
        "depthwise_conv_2d_nhwc_hwcm", "1x5x5x3 3x3x3x2 1x2x2x3x2", _steps(2))),
    "max_pool": ("pool", named("pooling_nchw_max", "1x3x8x7 2x3 1x3x4x3", _steps(2))),
    "sum_pool": ("pool", named("pooling_nhwc_sum", "1x8x7x3 2x3 1x6x3x3", _steps(2, 1, 2))),
    "transpose": ("transpose", named("transpose", "2x3x4 3x4x2", after="permutation = [1, 2, 0]")),
    "broadcast": ("broadcast", named("broadcast", "3 2x3x4", after="dimensions = [0, 2]")),
    "reduce": ("reduce", named("reduce", "2x3x4 3", "{ arith.mulf }", "dimensions = [0, 2]")),
    "map": ("sub", named("map", "3 3 3", "{ arith.subf }", " ")),
    "add": ("add", named("add", "2x3 2x3 2x3")),
    "tanh": ("tanh", named("tanh", "2x3 2x3")),
    "reciprocal": ("div", named("reciprocal", "2x3 2x3")),
    "elemwise": ("max", named("elemwise_binary", "3 3 3", "{fun = #linalg.binary_fn<max_signed>}")),
    "einsum": ("matmul", generic("4x2x3 5x4x2 2x5x3", "kbi jkb bji", _FMA)),
    "generic_conv": ("conv", generic("9x3 3x3x2 4x2", "2*i+k,c kcf if", _FMA)),
    "diagonal": ("gather", generic("3x3 3 3", "ii i i", "%v = arith.mulf %p, %q : f32")),
    "reversed": ("slice", generic("5 5", "4-i i", "%v = arith.negf %p : f32")),
    "windows": ("gather", generic("6 3x4", "i+j ij", "%v = arith.negf %p : f32")),
    "kept_axis": ("reduce", generic("3x4 3x1", "ij i0", "%v = arith.maxnumf %p, %q : f32")),
    "any": ("reduce", generic("9x2xi1 9xi1", "ij i", "%v = arith.ori %p, %q : i1")),
    "argmax": ("argmax", generic("8x4 8 8xi64", "ij i i", _ARGMAX, 2)),
    "horner": ("scan", generic(
        "3x4x2 3 3", "ijk i i", "%m = arith.mulf %r, %q : f32; %v = arith.subf %m, %p : f32")),
    "embedding": ("gather", program("5x4 2x3xi64", "2x3x4", """
        %c3 = arith.constant 3 : i64
        %y = tensor.generate {
        ^bb0(%i: index, %j: index, %k: index):
          %0 = tensor.extract %b[%i, %j] : $b
          %1 = arith.andi %0, %c3 : i64
          %2 = arith.index_cast %1 : i64 to index
          %3 = tensor.extract %a[%2, %k] : $a
          tensor.yield %3 : f32
        } : $y""")),
    "guarded_read": ("select", generic("4 6", "i j", """
        %j = linalg.index 1 : index; %c4 = arith.constant 4 : index
        %g = arith.cmpi ult, %j, %c4 : index
        %x = scf.if %g -> (f32) {
          %e = tensor.extract %a[%j] : $a; scf.yield %e : f32
        } else {
          scf.yield %p : f32
        }
        %v = arith.addf %q, %x : f32""")),
    "pad_and_slices": ("pad", program("?x4 f32", "?x2 2", """
        %s = tensor.extract %b[] : $b
        %p = tensor.pad %a low[1, 2] high[0, 1] {
        ^bb0(%i: index, %j: index):
          tensor.yield %s : f32
        } : $a to tensor<?x7xf32>
        %c0 = arith.constant 0 : index
        %n = tensor.dim %p, %c0 : tensor<?x7xf32>
        %y = tensor.extract_slice %p[0, 1] [%n, 2] [1, 3] : tensor<?x7xf32> to $y
        %z = tensor.extract_slice %p[1, 1] [1, 2] [1, 1] : tensor<?x7xf32> to $z""")),
    "on_tensors": ("select", program("2x3 2x3xi32", "2x3", """
        %0 = arith.sitofp %b : $b to $a
        %1 = arith.cmpf ult, %a, %0 : $a
        %y = arith.select %1, %a, %0 : tensor<2x3xi1>, $a""")),
    "for": ("scan", program("6x2", "6x2", """
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %c6 = arith.constant 6 : index
        %y = scf.for %i = %c1 to %c6 step %c2 iter_args(%t = %a) -> ($a) {
          %j = affine.apply affine_map<(d0) -> (d0 - 1)>(%i)
          %0 = tensor.extract_slice %t[%j, 0] [2, 2] [1, 1] : $a to tensor<2x2xf32>
          %1 = math.exp %0 : tensor<2x2xf32>
          %2 = tensor.insert_slice %1 into %t[%j, 0] [2, 2] [1, 1] : tensor<2x2xf32> into $a
          scf.yield %2 : $a
        }""")),
}  # fmt: skip


def scalar_program(operation, element, result=None):
    """`operation` on 64 elements. It names its operands `%p` and `%q`."""
    to = f" to {result}" if result and "cmp" not in operation else ""
    shapes = f"64x{element} 64x{element} 64x{result or element}"
    return generic(shapes, "i i i", f"%v = {operation} : {element}{to}")
