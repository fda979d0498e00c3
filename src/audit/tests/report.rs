use std::collections::BTreeSet;

use super::*;
use crate::audit::report::numbers;
use crate::io::{TripletOptions, Triplets};
use crate::lfr::TuneParams;
use crate::metric::MetricParams;
use crate::metric::model::Items;
use crate::problem::variant::Mode;

const MARKUP: &str = "<script>x</script><img src=a onerror='x'>";

/// Checks that the page has only the tags of its template, and that none of them fetches anything.
#[track_caller]
fn assert_inert(html: &str) {
    const TAGS: &str = "!DOCTYPE html head meta title style body header h1 h2 h3 p main section dl \
        div dt dd b i small ul li figure figcaption svg rect span line text polyline circle \
        article details summary table caption thead tbody tr th td footer";
    let tags = || html.split('<').skip(1).map(|rest| rest.split_once('>').unwrap().0);
    let names: BTreeSet<&str> =
        tags().filter_map(|tag| tag.trim_start_matches('/').split_whitespace().next()).collect();
    assert!(names.is_subset(&TAGS.split_whitespace().collect()), "{names:?}");
    assert!(tags().all(|tag| !tag.contains("href") && !tag.contains("src=")));
    assert!(!["url(", "@import", "://", "NaN"].iter().any(|text| html.contains(text)));
}

fn times_escaped(html: &str, prefix: &str) -> usize {
    html.matches(&format!("{prefix}&#60;script&#62;x&#60;/script&#62;")).count()
}

#[test]
fn names_that_look_like_markup_stay_text() {
    let people = people(400, 2, 0);
    let mut table = Table::new();
    for (column, name) in COLUMNS.iter().enumerate() {
        let cells = people.iter().map(|person| &person[column]);
        table = match column {
            0 | 1 => table.with_text(format!("{name}{MARKUP}"), cells),
            _ => table.with_text(*name, cells.map(|cell| format!("{cell}{MARKUP}"))),
        }
        .unwrap();
    }
    let html = audit(&params().fit(&table).unwrap().model, &table).html();
    assert_inert(&html);
    for prefix in ["hours", "job=cook", "g0", "yes"] {
        assert!(times_escaped(&html, prefix) > 0, "{prefix}");
    }

    let metric =
        MetricParams::new().labels("hired").cost(0.01).run(quick()).fit(&table).unwrap().model;
    let html = AuditOptions::new().audit_metric(&metric, Some(&table), None).unwrap().html();
    assert_inert(&html);
    assert!(times_escaped(&html, "yes") > 100 && html.contains("was not tested"));
}

#[test]
fn a_metric_of_named_items_maps_them_by_name() {
    let line = |i| format!("a{i}{MARKUP},a{}{MARKUP},a{}{MARKUP}\n", (i + 1) % 8, (i + 4) % 8);
    let text = "anchor,near,far\n".to_owned() + &(0..8).map(line).collect::<String>();
    let triplets =
        Triplets::from_reader(Cursor::new(text), "t.csv", &TripletOptions::new()).unwrap();
    let metric = MetricParams::new().triplets(triplets.clone()).run(quick()).fit_items().unwrap();
    let html =
        AuditOptions::new().audit_metric(&metric.model, None, Some(&triplets)).unwrap().html();
    assert_inert(&html);
    assert!(html.contains("agrees with 100.0% of 8 comparisons") && html.contains("Direction 1"));
    assert!(html.matches("<circle").count() == 8 && times_escaped(&html, "a7") > 0);

    // Items in two places leave room for two names, though every dot keeps its tip.
    let mut crowded = metric.model;
    crowded.parameters.fill(0.0);
    crowded.parameters[[0, 0]] = 1.0;
    crowded.items = Items::Named((0..8).map(|item| format!("item{item}")).collect());
    let html = AuditOptions::new().audit_metric(&crowded, None, None).unwrap().html();
    assert_eq!(html.matches("<title>item").count(), 8);
    assert_eq!(html.matches("\">item").count(), 2);
}

#[test]
fn the_verdict_comes_first_and_claims_only_what_is_certified() {
    let (train, test) = (table(&people(600, 2, 0)), table(&people(600, 2, 1)));
    let grid = TuneParams::new(params().mode(Mode::Code)).prototypes([2, 4]).bins([0]);
    let model = grid.parity_weight([0.0, 0.5]).fit(&train).unwrap().fit.unwrap().model;
    let certified = audit(&model, &test);
    let html = certified.html();
    assert_inert(&html);
    let titles: Vec<&str> =
        html.split("<h2>").skip(1).map(|rest| rest.split_once('<').unwrap().0).collect();
    let bound = numbers::points_at_most(certified.certificate.unwrap().bound);
    assert!(titles[0].ends_with(&format!("by more than {bound} points.")), "{titles:?}");
    assert_eq!(
        titles[1..].join("|"),
        "Rates and ratios|Rates and ratios of the other decision|\
         How this model was chosen|Decisions by group|At every threshold|\
         Does a score mean the same in each group?|Codes by group|Can the group be guessed?|\
         Who the prototypes stand for|What the decisions rest on|What makes people alike|\
         How training went|The certificate|All figures|\
         Forms that were not released|For the record"
    );
    assert!(html.contains("verdict caution"), "600 rows cannot certify a small gap");

    let seen = audit(&model, &train).html();
    assert!(seen.contains("<h2>No guarantee") && !seen.contains("<h2>The certificate"));
    let soft = audit(&params().fit(&train).unwrap().model, &test).html();
    assert!(soft.contains("covers neither them nor its own predictions"));
}

#[test]
fn numbers_keep_their_meaning_when_shortened() {
    assert_eq!(numbers::points_at_most(0.03001), "3.1");
    assert_eq!([0.95, 0.9999].map(numbers::confidence), ["95%", "99.99%"]);
    assert_eq!([0, 999, 1000, 1_234_567].map(numbers::count), ["0", "999", "1,000", "1,234,567"]);
    assert_eq!(
        [0.0, 38.64, -1077.6, 0.01234, 3e-9, 2.5e12].map(numbers::amount),
        ["0", "38.6", "-1,078", "0.0123", "3.00e-9", "2.50e12"]
    );
}
