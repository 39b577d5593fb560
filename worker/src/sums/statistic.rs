//! The aggregates of floats that follow from exact sums, and so from no order of the rows.

use num_bigint::Sign;

use super::exact::{ExactNumber, Sum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatStatistic {
    Sum,
    Mean,
    /// These three hold what the count loses in the divisor: 1 for a sample, 0 for a population.
    Variance(i64),
    Deviation(i64),
    Covariance(i64),
    Correlation,
    Slope,
    Intercept,
    RSquared,
    MeanX,
    MeanY,
    SquaresX,
    SquaresY,
    Products,
}

/// Each statistic under DataFusion's name. With two arguments, y comes first.
pub const STATISTICS: [(&str, FloatStatistic); 17] = [
    ("sum", FloatStatistic::Sum),
    ("avg", FloatStatistic::Mean),
    ("var", FloatStatistic::Variance(1)),
    ("var_pop", FloatStatistic::Variance(0)),
    ("stddev", FloatStatistic::Deviation(1)),
    ("stddev_pop", FloatStatistic::Deviation(0)),
    ("covar_samp", FloatStatistic::Covariance(1)),
    ("covar_pop", FloatStatistic::Covariance(0)),
    ("corr", FloatStatistic::Correlation),
    ("regr_slope", FloatStatistic::Slope),
    ("regr_intercept", FloatStatistic::Intercept),
    ("regr_r2", FloatStatistic::RSquared),
    ("regr_avgx", FloatStatistic::MeanX),
    ("regr_avgy", FloatStatistic::MeanY),
    ("regr_sxx", FloatStatistic::SquaresX),
    ("regr_syy", FloatStatistic::SquaresY),
    ("regr_sxy", FloatStatistic::Products),
];

impl FloatStatistic {
    /// How many of the sums of x, x², y, y² and xy it needs.
    pub fn sums(self) -> usize {
        match self {
            Self::Sum | Self::Mean => 1,
            Self::Variance(_) | Self::Deviation(_) => 2,
            _ => 5,
        }
    }

    pub fn arguments(self) -> usize {
        if self.sums() > 2 { 2 } else { 1 }
    }

    /// Computes the statistic of `count` rows, from the `sums` that [`add_row`] has filled.
    pub fn value(self, count: i64, sums: &[Sum]) -> Option<f64> {
        let (x, xx, y, yy, xy) = match sums {
            [x, xx, y, yy, xy] => (x, xx, y, yy, xy),
            [x, .., xx] | [x @ xx] => (x, xx, x, xx, xx),
            [] => return None,
        };
        let n = ExactNumber::integer(count);
        // Each is `count` times a sum of products of distances from the means.
        let spread = |a: &Sum, b: &Sum, ab: &Sum| &(&n * &ab.exact()) - &(&a.exact() * &b.exact());
        let (sxx, syy, sxy) = (|| spread(x, x, xx), || spread(y, y, yy), || spread(x, y, xy));
        let covariance = |lost| sxy().over(&(&n * &ExactNumber::integer(count - lost)));
        let r_squared = || (&sxy() * &sxy()).over(&(&sxx() * &syy()));
        match self {
            _ if count == 0 => None,
            Self::Sum => Some(x.rounded()),
            Self::Mean | Self::MeanX => Some(x.rounded() / count as f64),
            Self::MeanY => Some(y.rounded() / count as f64),
            _ if !x.is_finite() || !y.is_finite() => Some(f64::NAN),
            Self::Variance(lost) | Self::Covariance(lost) => covariance(lost),
            Self::Deviation(lost) => covariance(lost).map(f64::sqrt),
            Self::Correlation if sxy().sign() == Sign::Minus => Some(-r_squared()?.sqrt()),
            Self::Correlation => Some(r_squared()?.sqrt()),
            Self::Slope => sxy().over(&sxx()),
            Self::Intercept => {
                (&(&y.exact() * &sxx()) - &(&x.exact() * &sxy())).over(&(&n * &sxx()))
            }
            Self::RSquared => r_squared(),
            Self::SquaresX => sxx().over(&n),
            Self::SquaresY => syy().over(&n),
            Self::Products => sxy().over(&n),
        }
    }
}

/// `times` is 1 to add the row, and -1 to take it out again.
pub fn add_row(sums: &mut [Sum], y: f64, x: f64, times: i64) {
    sums[0].add(x, times);
    if let [_, xx, ..] = sums {
        xx.add_product(x, x, times);
    }
    if let [_, _, sum, yy, xy] = sums {
        sum.add(y, times);
        yy.add_product(y, y, times);
        xy.add_product(x, y, times);
    }
}
