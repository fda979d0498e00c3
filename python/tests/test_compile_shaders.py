"""How scripts/compile_shaders reads machine code and judges it. The compilers do not run here."""

import importlib
from dataclasses import replace

import pytest

CODE = """BB0:
\tv_fma_f32 v0, v1, v2, v3                 ; d6130000
\tbuffer_load_b32 v1, off, s[0:3], 0       ; e0500000
BB1:
\tv_fmac_f32_e32 v0, v1, v2                ; 56000501
\tv_fmac_f32_e32 v0, v1, v2                ; 56000501
BB2:
\ts_cbranch_scc0 BB4                       ; bfa10010
BB3:
\ts_clause 0x1                             ; bf850001
\tglobal_load_b128 v[4:7], v1, s[0:1]      ; dc5e0000
\ts_buffer_load_b32 s4, s[0:3], null       ; f4200100
\tds_load_b128 v[8:11], v2                 ; dbfc0000
\ts_waitcnt vmcnt(0)                       ; bf8903f7
\ts_delay_alu instid0(VALU_DEP_1)          ; bf870001
\tv_dual_fmac_f32 v0, v4, v8 :: v_dual_mov_b32 v1, v5 ; c8100000
\tv_fmac_f32_e32 v0, v4, v8                ; 56001104
\t(then repeated 2 times)
\ts_branch BB2                             ; bfa0ffd0
BB4:
\ts_cbranch_scc1 BB1                       ; bfa2ffc0
\ts_endpgm                                 ; bfb00000
"""


@pytest.fixture
def figures(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "scripts/compile_shaders")
    return importlib.import_module("figures")


def test_the_product_loop_is_the_inner_one_without_its_hints(figures):
    loop = figures.product_loop(CODE)
    assert (loop.instructions, loop.multiply_adds, loop.global_loads) == (11, 4, 1)
    assert figures.product_loop(CODE.replace("v_fmac", "v_add").replace("l_fmac", "l_add")) is None


def test_each_target_can_be_missed(figures):
    least = figures.Figures("product-1", 8192, 96, 8, 0, 128, 0, figures.Loop(640, 448, 7), "")
    assert least.misses() == []
    for change, miss in [
        ({"waves": 7}, "7 waves"),
        ({"amd_spilled_bytes": 4}, "RADV"),
        ({"nvk_spilled_bytes": 4}, "NVK"),
        ({"fxc_errors": "X3511"}, "X3511"),
        ({"loop": None}, "no product loop"),
        ({"loop": figures.Loop(641, 448, 7)}, "under 70%"),
        ({"loop": figures.Loop(640, 448, 8)}, "under 64"),
    ]:
        (found,) = replace(least, **change).misses()
        assert miss in found
    assert replace(least, name="reduce-1", loop=None).misses() == []
