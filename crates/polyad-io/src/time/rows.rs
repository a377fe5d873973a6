//! Where new rows go among those that a long table has.

/// The rows must follow one mode this steadily for new ones to be placed among them.
const STEADY: f64 = 0.8;

/// The entries of a tensor in the order in which a table with rows for `entries` is to be written whole.
///
/// Rows keep their order. An entry that has none goes where the table's own sorting puts it: by the modes that change
/// least often from row to row, with `times` running as they do there, and other labels in the order of their first rows.
/// If there are no times, or the table is not sorted, such entries come last.
///
/// # Panics
/// If an entry is not within the shape.
pub fn row_order(entries: &[usize], shape: &[usize], times: &[usize]) -> Vec<usize> {
    let mut is_new = vec![true; shape.iter().product()];
    entries.iter().for_each(|&entry| is_new[entry] = false);
    let mut new: Vec<usize> = (0..is_new.len()).filter(|&entry| is_new[entry]).collect();
    if times.is_empty() || new.is_empty() {
        return [entries, &new].concat();
    }
    let strides: Vec<usize> = (0..shape.len()).map(|mode| shape[mode + 1..].iter().product()).collect();
    let index = |entry: usize, mode: usize| entry / strides[mode] % shape[mode];
    let steps = |mode: usize| entries.windows(2).map(move |pair| index(pair[1], mode).cmp(&index(pair[0], mode)));
    let ranks_of = |mode: usize| -> Vec<usize> {
        if times.contains(&mode) {
            let falling = steps(mode).map(|step| step as isize).sum::<isize>() < 0;
            return (0..shape[mode]).map(|own| if falling { shape[mode] - 1 - own } else { own }).collect();
        }
        let mut first_rows = vec![usize::MAX; shape[mode]];
        entries.iter().enumerate().rev().for_each(|(row, &entry)| first_rows[index(entry, mode)] = row);
        let (mut order, mut ranks): (Vec<usize>, _) = ((0..shape[mode]).collect(), vec![0; shape[mode]]);
        // A label that is missing at the start comes late, though the table lists labels in their natural order.
        let [rising, falling] = [1, -1].map(|sign| steps(mode).filter(|&step| step as isize == sign).count());
        let cycles = entries.len().div_ceil(shape[mode]);
        if falling > 0 && (rising < falling || 2 * falling > 3 * cycles || rising + falling < shape[mode]) {
            order.sort_by_key(|&own| first_rows[own]);
        }
        order.into_iter().enumerate().for_each(|(rank, own)| ranks[own] = rank);
        ranks
    };
    let mut modes: Vec<usize> = (0..shape.len()).collect();
    modes.sort_by_cached_key(|&mode| steps(mode).filter(|step| step.is_ne()).count());
    let ranks: Vec<Vec<usize>> = (0..shape.len()).map(ranks_of).collect();
    let key = |entry: usize| modes.iter().fold(0, |key, &mode| key * shape[mode] + ranks[mode][index(entry, mode)]);
    let leading = modes.iter().copied().find(|&mode| shape[mode] > 1).unwrap_or(0);
    let rank = |entry: usize| ranks[leading][index(entry, leading)];
    let steady = entries.windows(2).filter(|pair| rank(pair[0]) <= rank(pair[1])).count();
    if (steady as f64) < STEADY * (entries.len().max(1) - 1) as f64 {
        return [entries, &new].concat();
    }
    new.sort_by_cached_key(|&entry| key(entry));
    // A row that has strayed too early must not draw all new rows up to itself, so each row counts as the least from there on.
    let mut least: Vec<usize> = entries.iter().map(|&entry| key(entry)).collect();
    (1..least.len()).rev().for_each(|row| least[row - 1] = least[row - 1].min(least[row]));
    let (mut order, mut waiting) = (Vec::with_capacity(entries.len() + new.len()), new.into_iter().peekable());
    for (&entry, least) in entries.iter().zip(least) {
        order.extend(std::iter::from_fn(|| waiting.next_if(|&own| key(own) < least)));
        order.push(entry);
    }
    order.extend(waiting);
    order
}
