// Finds each triplet's violation, moves its share, and sums the scalars of the pass.
// Grid: 64 triplets. A team of up to 8 invocations reads one triplet's rows together, so that loads
// coalesce; then each invocation finishes one triplet.

// Per triplet, each team member's part of z·w and of z·step.
var<workgroup> dots: array<vec2<f32>, 512>;

// The smoothed sign p of a violation, the curvature h, and 1 − |p|. Taken as u / root, p would miss
// ±1 by a rounding error for every clear-cut triplet, and millions of those hold the gap open.
fn smoothed(u: f32, mu: f32, y: f32) -> vec3<f32> {
    let root = sqrt(u * u + mu * mu);
    let doubt = min(mu * mu / (root * (root + abs(u))), 1.0);
    let p = sign(u) * (1.0 - doubt);
    return vec3(p, (1.0 - y * p) / root, doubt);
}

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let first = place(lane).x * 64u;
    let team = min(8u, 1u << firstLeadingBit(step.quads));
    let member = lane.index % team;
    for (var local = lane.index / team; local < 64u; local += 64u / team) {
        let rows = rows_of(min(first + local, step.count - 1u));
        var sums = vec2(0.0);
        for (var quad = member; quad < step.quads; quad += team) {
            let z = z_quad(rows, quad);
            if step.diagonal == 1u {
                sums += vec2(dot(z, constants[quad]), dot(z, constants[step.quads + quad]));
            } else {
                sums.x += dot(z, vec4(1.0));
            }
        }
        dots[member * 64u + local] = sums;
    }
    workgroupBarrier();
    var margin = vec2(0.0);
    var part = 0u;
    for (; part <= team; part++) {
        // One turn more than needed, so that even a team of one shows a loop that was cut short.
        if part < team {
            margin += dots[part * 64u + lane.index];
        }
    }

    let triplet = first + lane.index;
    var scalars = vec4(0.0);
    if triplet < step.count {
        let u = 1.0 - margin.x;
        let before = shares[step.base + triplet];
        var factors = vec4(0.0);
        if step.newton == 0u {
            factors.x = clamp(before + step.slope * u, 0.0, 1.0);
            let moved = factors.x - before;
            scalars = vec4(max(u, 0.0), factors.x, factors.x * u, moved * moved);
        } else {
            var y = 2.0 * before - 1.0;
            if step.newton == 2u {
                let last = smoothed(u + margin.y, step.last_mu, y);
                y = clamp(last.x - last.y * margin.y, -1.0, 1.0);
            }
            let now = smoothed(u, step.mu, y);
            factors = vec4(0.5 + 0.5 * y, 0.5 + 0.5 * now.x, now.y, 0.0);
            scalars = vec4(max(u, 0.0), factors.x, 0.5 * abs(u) * now.z, 0.0);
        }
        shares[step.latest + triplet] = factors.x;
        if step.diagonal == 1u {
            scratch[triplet] = factors;
        }
    }
    let sum = workgroup_sum(lane, scalars);
    if lane.index == 0u {
        partials[first / 64u] = sum;
    }
    finish(lane, part > team);
}
