//! How many choices the head needs: the paper's lower bound on `d`, held at every prefix of the head.

/// The imbalance that is tolerated, the paper's ε.
const TOLERANCE: f64 = 1e-4;

/// The least share of a key of the head, the paper's θ.
pub fn head_threshold(receivers: usize) -> f64 {
    1.0 / (5 * receivers) as f64
}

/// The fewest choices that can balance a head with these shares, hottest first, over `n` receivers.
pub fn least_d(head: &[f64], n: usize) -> usize {
    let Some(hottest) = head.first() else { return 2 };
    let head_share: f64 = head.iter().sum();
    let balances = |d: usize| {
        let mut prefix = 0.0;
        head.iter().enumerate().all(|(index, share)| {
            prefix += share;
            // The share of the receivers that this prefix of the head can reach.
            let reach = 1.0 - (1.0 - 1.0 / n as f64).powi(((index + 1) * d) as i32);
            let confined = prefix + reach.powi(d as i32) * (head_share - prefix) + reach.powi(2) * (1.0 - head_share);
            confined <= reach * (1.0 + n as f64 * TOLERANCE)
        })
    };
    let fewest = ((hottest * n as f64).ceil() as usize).max(2);
    (fewest..n).find(|&d| balances(d)).unwrap_or(n)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hotter_key_needs_more_choices() {
        assert_eq!(least_d(&[], 50), 2);
        let (warm, hot) = (least_d(&[0.1], 50), least_d(&[0.3], 50));
        assert!(5 < warm && warm < hot && hot < 50, "{warm} {hot}");
        assert_eq!(least_d(&[0.9], 50), 50);
    }
}
