//! A release in plain text.

use fairmetric::{ClusterSizes, Fairness, ReleaseSummary};

use crate::summary::{among, at_most, count, device, fields, some_of, table};

/// Of more columns, the least retained are shown.
const MOST_COLUMNS: usize = 30;

pub fn describe(release: &ReleaseSummary) -> String {
    let among = among(release.fairness);
    let but = if release.copied.is_empty() { "" } else { ", the copied ones aside," };
    let (gap, rows, seconds) = (at_most(release.gap), count(release.rows), release.seconds);
    let mut text = format!(
        "No use of the released columns{but} has a gap above {gap} between two groups{among}, on these rows.\n\n\
         Released {rows} rows in {seconds:.2} s on {}\n",
        device(&release.device)
    );
    let groups = release.groups.iter().map(|(name, &rows)| format!("{name} ({})", count(rows)));
    let ClusterSizes { smallest, median, largest, .. } = release.cluster_sizes;
    let [clusters, smallest, median, largest] =
        [release.clusters, smallest, median, largest].map(count);
    let mut facts = vec![
        ("Groups", some_of(groups, 12)),
        (
            "Gap",
            format!("{gap}, recounted on the rows as written (the limit is {})", release.max_gap),
        ),
        (
            "Clusters",
            format!("{clusters}, of {smallest} to {largest} equal rows (median {median})"),
        ),
    ];
    if !release.copied.is_empty() {
        facts.push(("Copied", format!("{}: outside the guarantee", some_of(&release.copied, 12))));
    }
    if release.fairness != Fairness::Parity {
        let caution =
            "the clusters are within them, so a model's accuracy on these rows is too high";
        facts.push(("Labels", caution.to_owned()));
    }
    if release.fairness == Fairness::Opportunity {
        facts.push((
            "Not balanced",
            "the rows with the other label, which can show the group".to_owned(),
        ));
    }
    text += &fields(&facts);

    let mut retained = Vec::from_iter(&release.retained);
    text += "\nHow much of each column is left (1 is all, and 0 is one value for everyone)\n";
    if retained.len() > MOST_COLUMNS {
        text += &format!(
            "  These {MOST_COLUMNS} of {} have the least; --json lists all.\n",
            count(retained.len())
        );
        retained.sort_by(|a, b| a.1.total_cmp(&b.1));
        retained.truncate(MOST_COLUMNS);
    }
    let rows = retained.iter().map(|(name, share)| vec![name.clone(), format!("{share:.2}")]);
    text + &table(&["column", "retained"], &Vec::from_iter(rows), 1)
}
