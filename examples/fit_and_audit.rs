//! Fits a fair code to a CSV file, audits it and saves both: `cargo run --release --example fit_and_audit`

use fairmetric::{AuditOptions, Encoding, LfrParams, Model, ReadOptions, Table};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let training = Table::read("datasets/adult-train.csv.gz", &ReadOptions::new())?;
    let params = LfrParams::new().sensitive("sex").target("income");
    let fit = params.encoding(Encoding::new().ignore(["fnlwgt"])).fit(&training)?;
    for warning in fit.notices.warnings() {
        eprintln!("warning: {warning}");
    }

    // A certificate needs rows that took no part in the fit.
    let test = Table::read("datasets/adult-test.csv.gz", &ReadOptions::new())?;
    let audit = AuditOptions::new().audit(&fit.model, &test)?;
    let certificate = audit.certificate.as_ref().ok_or("no certificate")?;
    println!("no decision made from the code has a gap above {:.3}", certificate.bound);

    std::fs::write("report.html", audit.html())?;
    Ok(Model::from(fit.model).save("code.json")?)
}
