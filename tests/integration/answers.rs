//! Answers as people collect them: choices, votes, pairs, quadruplets and rankings.

use rand::seq::SliceRandom;
use serde_json::Value;

use crate::cases::cases;
use crate::support::{Scratch, assert_has, in_repository, number, numbers, random};

const FIT: &str = "fit metric --rank 2 --cost 1 -o m.json";

fn lines(scratch: &Scratch, name: &str) -> Vec<Vec<String>> {
    let cells = |line: &str| line.split(',').map(str::to_owned).collect();
    scratch.read(name).lines().skip(1).map(cells).collect()
}

fn write(scratch: &Scratch, header: &str, lines: impl Iterator<Item = String>) {
    scratch.write("own.csv", format!("{header}\n{}\n", Vec::from_iter(lines).join("\n")));
}

#[test]
fn a_choice_reads_the_same_however_it_is_written() {
    let scratch = cases();
    let choices = lines(&scratch, "choices.csv");
    let side = |line: &[String]| usize::from(line[3] == "right");
    let ordered = |c: &Vec<String>| format!("{},{},{}", c[0], c[1 + side(c)], c[2 - side(c)]);
    write(&scratch, "anchor,near,far", choices.iter().map(ordered));
    assert!(number(&scratch.json(&format!("{FIT} --triplets own.csv"))["train_accuracy"]) > 0.9);
    let expected = scratch.read("m.json");
    for (name, words) in [
        ("chosen", Some(["left", "right"])),
        ("response", Some(["L", "R"])),
        ("chosen", Some(["0", "1"])),
        ("chosen", Some(["1", "2"])),
        ("chose_left", Some(["1", "0"])),
        ("choseRight", Some(["0", "1"])),
        ("chosen", Some(["left", "RIGHT"])),
        ("chosen", None),
    ] {
        let line = |c: &Vec<String>| {
            format!("{},{}", c[..3].join(","), words.map_or(&*c[1 + side(c)], |w| w[side(c)]))
        };
        write(&scratch, &format!("reference,left,right,{name}"), choices.iter().map(line));
        scratch.ok(&format!("{FIT} --triplets own.csv --triplet-format choice"));
        assert!(scratch.read("m.json") == expected, "{name} {words:?}");
    }
    for header in [
        "ref,left_img,right_img,choseLeft",
        "ref,option_a,option_b,chose_a",
        "ref,x,y,is_left",
        "ref,x,y,first_is_closer",
    ] {
        write(
            &scratch,
            header,
            choices.iter().map(|c| format!("{},{}", c[..3].join(","), 1 - side(c))),
        );
        scratch.ok(&format!("{FIT} --triplets own.csv --triplet-format choice"));
        assert!(scratch.read("m.json") == expected, "{header}");
    }
    scratch.refuses(&format!("{FIT} --triplets choices.csv"), 1, "--triplet-format choice");
    let misread = format!("{FIT} --triplets choices.csv --triplet-columns reference,left,right");
    assert_has(scratch.ok(&misread).err, "no better than chance");
    write(&scratch, "reference,left,right,chosen", choices.iter().map(|c| c[..3].join(",") + ",1"));
    scratch.refuses(
        &format!("{FIT} --triplets own.csv --triplet-format choice"),
        1,
        "could be read",
    );
}

#[test]
fn votes_give_the_model_of_the_repeated_answers() {
    let scratch = cases();
    let votes = lines(&scratch, "votes.csv");
    let repeated = |v: &Vec<String>| vec![v[..3].join(","); v[3].parse().unwrap()];
    write(&scratch, "anchor,near,far", votes.iter().flat_map(repeated));
    let [weighted, expected] = ["votes.csv --weight count", "own.csv"].map(|answers| {
        let fit = "fit metric --kind full --cost 1 --tol 1e-6 -o m.json --triplets";
        let report = scratch.json(&format!("{fit} {answers}"));
        let distances = scratch.json("neighbours m.json -k 3")["data"].clone();
        let distances = distances.as_array().unwrap().iter().map(|line| number(&line[3]));
        Vec::from_iter(distances.chain([number(&report["objective"])]))
    });
    assert!(weighted.iter().zip(&expected).all(|(a, b)| (a / b - 1.0).abs() < 2e-3));
    assert_has(scratch.ok(&format!("{FIT} --triplets votes.csv")).err, "pass --weight count");
    scratch.write("own.csv", "anchor,near,far,count\na,b,c,2\nb,a,c,-1\n");
    scratch.refuses(&format!("{FIT} --triplets own.csv --weight count"), 1, "is not a weight");
}

#[test]
fn pairs_are_refused_as_triplets_and_learned_as_pairs() {
    let scratch = cases();
    scratch.refuses(&format!("{FIT} --triplets pairs.csv"), 1, "--pairs");
    let report = scratch.json(&format!("{FIT} --pairs pairs.csv --holdout 0.25"));
    assert!(report["items"] == 12 && number(&report["test_accuracy"]) > 0.9, "{report}");
    let said = scratch.json("predict m.json --pairs pairs.csv")["data"].clone();
    let pairs = lines(&scratch, "pairs.csv");
    let is_right = |&at: &usize| {
        (number(&said[at][3]) > 0.5) == (pairs[at][2] == "1") && said[at][0] == pairs[at][0]
    };
    assert!((0..400).filter(is_right).count() > 360);
    let expected = scratch.read("m.json");
    for (name, words) in [("same", ["different", "same"]), ("is_different", ["1", "0"])] {
        let line =
            |p: &Vec<String>| format!("{},{},{}", p[0], p[1], words[usize::from(p[2] == "1")]);
        write(&scratch, &format!("one,other,{name}"), pairs.iter().map(line));
        scratch.ok(&format!("{FIT} --pairs own.csv --holdout 0.25"));
        assert!(scratch.read("m.json") == expected, "{name}");
    }
    scratch.write("own.csv", "anchor,near,far\nshape0,shape1,shape2\n");
    scratch.refuses("predict m.json --pairs own.csv", 1, "does not say whether");
    scratch.refuses(&format!("{FIT} --quadruplets votes.csv"), 1, "shares no item");
}

#[test]
fn a_ranking_is_the_triplets_that_it_implies() {
    let scratch = cases();
    let rankings = lines(&scratch, "rankings.csv");
    for (flag, ranked) in [("--ranked 2", 2), ("", 8)] {
        let places = || (1..=ranked).flat_map(|near| (near + 1..9).map(move |far| (near, far)));
        let implied = |r: &Vec<String>| {
            Vec::from_iter(places().map(|(near, far)| format!("{},{},{}", r[0], r[near], r[far])))
        };
        write(&scratch, "anchor,near,far", rankings.iter().flat_map(implied));
        let ranking = format!("rankings.csv --triplet-format ranking {flag}");
        let [found, expected] = [&ranking, "own.csv"].map(|answers| {
            let report = scratch.json(&format!("{FIT} --max-iter 50 --triplets {answers}"));
            (report["triplets"].clone(), report["objective"].clone())
        });
        assert!(found == expected && found.0 == 120 * places().count());
    }
}

#[test]
fn short_rankings_read_the_same_from_pandas_and_r() {
    let (scratch, fit) =
        (Scratch::new(), format!("{FIT} --triplets own.csv --triplet-format ranking"));
    let models = [("", ""), ("", ".0"), ("NA", "")].map(|(gap, ending)| {
        let last =
            |at: usize| if at < 10 { gap.to_owned() } else { format!("{}{ending}", (at + 5) % 9) };
        let line = |at: usize| format!("{},{},{},{}", at % 9, (at + 1) % 9, (at + 3) % 9, last(at));
        write(&scratch, "query,p1,p2,p3", (0..30).map(line));
        assert_eq!(scratch.json(&fit)["items"], 9);
        scratch.read("m.json")
    });
    assert!(models[0] == models[1] && models[0] == models[2]);
    scratch.write("own.csv", scratch.read("own.csv").replace("query", "id"));
    scratch.refuses(&fit, 1, "could be the anchor");
}

#[test]
fn repeated_answers_are_said_to_flatter_a_holdout() {
    let scratch = cases();
    let (votes, fit) =
        (lines(&scratch, "votes.csv"), format!("{FIT} --triplets own.csv --holdout 0.2"));
    for times in [1, 4] {
        write(
            &scratch,
            "anchor,near,far",
            votes.iter().flat_map(|v| vec![v[..3].join(","); times]),
        );
        assert_eq!(scratch.ok(&fit).err.contains("flatter"), times > 1);
    }
}

#[test]
fn rankings_of_pure_noise_are_not_predicted() {
    let (scratch, mut random) = (Scratch::new(), random(0));
    let mut items = Vec::from_iter((0..100).map(|item| format!("item{item}")));
    let ranking = |_| items.partial_shuffle(&mut random, 9).0.join(",");
    write(&scratch, "query,p1,p2,p3,p4,p5,p6,p7,p8", (0..200).map(ranking));
    let fit = "fit metric --triplets own.csv --triplet-format ranking --max-iter 200 -o m.json";
    let report = scratch.json(&format!("{fit} --cost 1 --holdout 0.3"));
    assert!(number(&report["train_accuracy"]) > 0.8);
    for unseen in ["test_accuracy", "validation_accuracy"] {
        assert!((number(&report[unseen]) - 0.5).abs() < 0.05, "{report}");
    }
    assert_has(&report["warnings"], "no better than chance");
}

/// Every `step`th of the problems that scripts/make_metric_optima.py solved.
fn reaches_clarabels_optima(device: &str, step: usize) {
    let path = in_repository("tests/fixtures/vectors/optima.json");
    let vectors: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let scratch = Scratch::new();
    for (name, header) in [
        ("x", "p,q,r,s,t"),
        ("triplets", "anchor,near,far,w"),
        ("pairs", "a,b,similar,w"),
        ("quadruplets", "a,b,c,d,w"),
    ] {
        for (suffix, unused) in [("-weighted", 0), ("", usize::from(name != "x"))] {
            let rows = vectors[name].as_array().unwrap().iter();
            let rows = rows.map(|row| Vec::from_iter(numbers(row).iter().map(f64::to_string)));
            let lines = [header.split(',').map(str::to_owned).collect()].into_iter().chain(rows);
            let text = lines.map(|cells| cells[..cells.len() - unused].join(",") + "\n");
            scratch.write(&format!("{name}{suffix}.csv"), String::from_iter(text));
        }
    }
    for case in vectors["cases"].as_array().unwrap().iter().step_by(step) {
        let (suffix, weight) =
            if case["weighted"] == true { ("-weighted", "--weight w") } else { ("", "") };
        let files = case["answers"].as_array().unwrap().iter();
        let flags = (files.map(|name| format!("--{name} {name}{suffix}.csv ")))
            .chain(["kind", "prior", "loss", "cost"].map(|key| format!("--{key} {} ", case[key])));
        let flags = String::from_iter(flags).replace('"', "");
        let fit =
            format!("fit metric x.csv --scale none --device {device} {flags} {weight} -o m.json");
        for limit in ["", "--max-iter 6"] {
            let report = scratch.json(&format!("{fit} {limit}"));
            let (above, gap) = (
                1.0 - number(&case["optimum"]) / number(&report["objective"]),
                number(&report["duality_gap"]),
            );
            assert!((-1e-6..=gap + 1e-6).contains(&above), "{case}: {above} with a gap of {gap}");
            assert_eq!(report["converged"], gap <= 1e-4, "{case}");
            assert!(gap <= 1e-4 || !limit.is_empty(), "{case}: {gap}");
        }
    }
}

#[test]
fn every_convex_form_reaches_clarabels_optimum_with_a_true_gap() {
    reaches_clarabels_optima("cpu", 1);
    reaches_clarabels_optima("reference", 5);
}

#[test]
fn the_gpu_reaches_clarabels_optima_too() {
    if !crate::support::skips_gpu() {
        reaches_clarabels_optima("gpu", 7);
    }
}

#[test]
fn a_column_of_zeros_and_ones_is_read_by_its_name_or_refused() {
    let scratch = cases();
    let pairs = lines(&scratch, "not-similar.csv");
    let fit = |name: &str, is_flipped: bool, flag: &str| {
        let line = |p: &Vec<String>| {
            format!("{},{},{}", p[0], p[1], u8::from((p[2] == "1") != is_flipped))
        };
        write(&scratch, &format!("a,b,{name}"), pairs.iter().map(line));
        let ran = scratch.run(&format!("{FIT} --pairs own.csv --max-iter 30 {flag}"));
        if ran.code == Some(0) { scratch.read("m.json") } else { ran.err }
    };
    let expected = fit("similar", true, "");
    assert_has(&expected, "format_version");
    for name in ["not_similar", "isDifferent", "diff", "mismatch"] {
        assert!(fit(name, false, "") == expected, "{name}");
    }
    assert_has(fit("flagged", false, ""), "--one-means");
    assert!(fit("flagged", false, "--one-means dissimilar") == expected);
}
