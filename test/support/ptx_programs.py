"""Small kernels for the simulator: PTX written by hand, or what LLVM makes of a few lines."""

from functools import cache

import llvmlite.binding as llvm
import numpy as np

from braze.runtime.simulator import SimulatedDevice

HEADER = ".version 8.0\n.target sm_90a\n.address_size 64\n"


def by_hand(body, arrays=2, target="sm_90a"):
    """An entry `k`. It has %t, %block, and the addresses %a0... of its arrays.

    %own0... are the addresses of the thread's own word of each array, and %slot of `tile`.
    """
    parameters = ", ".join(f".param .u64 p{n}" for n in range(arrays))
    loads = " ".join(
        f"ld.param.u64 %a{n}, [p{n}]; mad.wide.u32 %own{n}, %id, 4, %a{n};" for n in range(arrays)
    )
    return f"""{HEADER.replace("sm_90a", target)}.visible .entry k({parameters}) {{
    .reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<9>, %t, %block, %id, %slot;
    .reg .b64 %d<9>, %a<9>, %own<9>; .shared .align 1024 .b8 tile[8192];
    mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %id, %ntid.x;
    mad.lo.u32 %id, %id, %block, %t; mov.u32 %slot, tile; mad.lo.u32 %slot, %t, 4, %slot; {loads}
    {body}
    ret;
}}"""


BODY_LINE = 9
"""Where `by_hand` puts the first line of the body."""


@cache
def _machine(architecture):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return target.create_target_machine(cpu=architecture, features="+ptx80", opt=3)


def from_llvm(text, architecture="sm_80"):
    machine = _machine(architecture)
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}')
    module.triple = machine.triple
    module.verify()
    return machine.emit_assembly(module)


def launch(ptx, inputs, outputs=(), blocks=1, threads=32, **options):
    """Run `k` on the inputs and then the outputs, which it fills. Gives the counts.

    The options are `shared_bytes` and `is_cooperative`.
    """
    device = SimulatedDevice()
    allocations = [device.allocate(array.nbytes) for array in (*inputs, *outputs)]
    for allocation, array in zip(allocations, inputs, strict=False):
        device.upload(allocation.address, np.ascontiguousarray(array))
    addresses = [allocation.address for allocation in allocations]
    device.load(ptx)("k", len(addresses), **options)(blocks, threads, addresses)
    for address, array in zip(addresses[len(inputs) :], outputs, strict=True):
        device.download(address, array)
    return device.counts["k"]


def words(body, x=None, blocks=1, threads=32, **options):
    """What the body leaves in each thread's %r0, which starts as its word of `x`."""
    x = np.arange(blocks * threads, dtype=np.int32) if x is None else x
    y = np.empty(blocks * threads, x.dtype)
    body = f"ld.global.b32 %r0, [%own0]; {body}\n st.global.b32 [%own1], %r0;"
    launch(by_hand(body), [x], [y], blocks, threads, **options)
    return y


def apply(opcode, dtype, *operands):
    """The results of one instruction, with a thread for each element of the operands."""
    result = np.empty(len(operands[0]), dtype)
    arrays = [*operands, result]
    names = [f"%{'hhrd'[array.itemsize.bit_length() - 1]}{n}" for n, array in enumerate(arrays)]
    body = ""
    for n, (name, array) in enumerate(zip(names, arrays, strict=True)):
        body += f"mad.wide.u32 %d8, %t, {array.itemsize}, %a{n};"
        if array is result:
            body += f"{opcode} {name}, {', '.join(names[:-1])};"
            body += f"st.global.b{8 * array.itemsize} [%d8], {name};"
        else:
            body += f"ld.global.b{8 * array.itemsize} {name}, [%d8];"
    launch(by_hand(body, len(arrays)), operands, [result], threads=len(result))
    return result
