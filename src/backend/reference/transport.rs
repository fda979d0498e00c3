//! The prices and the choices of a transport, step by step as they are defined.

use ndarray::{Array2, Axis};

use crate::problem::transport::{
    CLASSES, CLOSED, Choice, Choices, LOWEST_BEST, LOWEST_SCORE, OVERSHOOT, PRICE_RANGE, STEPS,
    Transport, stride,
};

pub(crate) fn choices(transport: &Transport) -> Vec<Choices> {
    let quotas = Vec::from_iter(transport.quotas().into_iter().map(f64::from));
    let shape = (transport.rows(), quotas.len());
    let mut scores = Array2::from_shape_fn(shape, |(row, cluster)| match quotas[cluster] {
        0.0 => CLOSED,
        _ => score(transport, row, cluster),
    });
    for (axis, lowest) in [(0, CLOSED), (1, LOWEST_BEST)] {
        for mut line in scores.axis_iter_mut(Axis(axis)) {
            line -= line.fold(lowest, |best, &score| best.max(score));
        }
    }
    let log_prices = log_prices(&scores, &quotas);
    let choose = |(row, &home): (usize, &u32)| {
        let priced = |cluster: usize| scores[[row, cluster]] + log_prices[cluster];
        std::array::from_fn(|class| {
            let members = (class..quotas.len()).step_by(CLASSES);
            let best =
                members.reduce(|best, next| if priced(next) > priced(best) { next } else { best });
            let cluster = best.filter(|_| class < CLASSES).unwrap_or(home as usize);
            Choice::new(cluster, priced(cluster))
        })
    };
    transport.homes.iter().enumerate().map(choose).collect()
}

fn score(transport: &Transport, row: usize, cluster: usize) -> f64 {
    let Transport { centres, dense, hot, .. } = transport;
    let line =
        |feature: usize| f64::from(centres.lines[feature * stride(centres.clusters) + cluster]);
    let apart = stride(transport.rows());
    let products = dense.chunks(apart).enumerate().map(|(at, own)| f64::from(own[row]) * line(at));
    let levels = hot.chunks(apart).map(|own| line(own[row] as usize));
    products.chain(levels).sum::<f64>() + line(centres.features())
}

fn log_prices(scores: &Array2<f64>, quotas: &[f64]) -> Vec<f64> {
    let weights = scores.mapv(|score| score.max(LOWEST_SCORE).exp());
    let mut log_prices = vec![0.0_f64; quotas.len()];
    for _ in 0..STEPS {
        let prices = ndarray::Array1::from_iter(log_prices.iter().map(|own| own.exp()));
        let mut softmax = &weights * &prices;
        for mut row in softmax.rows_mut() {
            row /= row.sum();
        }
        for ((own, quota), sum) in log_prices.iter_mut().zip(quotas).zip(softmax.sum_axis(Axis(0)))
        {
            *own = (*own + OVERSHOOT * (quota / sum).ln()).clamp(-PRICE_RANGE, PRICE_RANGE);
        }
    }
    log_prices
}
