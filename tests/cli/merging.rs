//! `merge` of searches with different start programs.

use crate::sandbox::{Sandbox, get_items, get_number};

#[test]
fn merged_winner_is_compared_with_its_own_start_and_enters_the_funnel() {
    let sandbox = Sandbox::new();
    sandbox.run_search("weak", "--programs 40 --start sgd --seed 1");
    let strong = sandbox.run_search("strong", "--programs 200 --start muon --seed 2");
    for (index, runs) in ["weak strong", "strong weak"].iter().enumerate() {
        let merged = sandbox.run_json(&format!("merge {runs} --out merged{index}"));
        assert_eq!(merged["start"]["hash"], strong["start"]["hash"]);
        let gain = get_number(&merged["best"]["fitness"]) - get_number(&merged["start"]["fitness"]);
        assert!((get_number(&merged["difference_from_start"]["mean"]) - gain).abs() < 1e-9);

        let funnel = sandbox.run_json(&format!(
            "funnel merged{index} --suite tiny --entrants 1 --trials 3"
        ));
        let entries = get_items(&funnel["stages"][0]["programs"]);
        assert_eq!(entries.len(), 1);
        assert_eq!(entries[0]["origin"], merged["best"]["hash"]);
    }
}
