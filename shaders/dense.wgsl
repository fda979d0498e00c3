// What the kernels on dense matrices share. A matrix lies row by row, in whole quads with zeros after
// its last column. It is in scratch, or from IN_CONSTANTS on it is among the constants.

const IN_CONSTANTS = 0x80000000u;

fn quad_at(at: u32) -> vec4<f32> {
    if at >= IN_CONSTANTS {
        return constant(at - IN_CONSTANTS);
    }
    return scratch[at];
}
