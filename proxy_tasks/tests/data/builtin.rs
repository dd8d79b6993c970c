//! Stored results depend on the fingerprints of the built-in data sets.

use optforge_proxy_tasks::data::{DataSource, DatasetCache};

#[test]
fn data_sets_without_duplicates_keep_their_released_fingerprints() {
    for (name, digest) in [
        (
            "digits",
            "83e5060472f0046b6167127c9d69b6c8477863cfa92fcc17c88a1df3a1232bef",
        ),
        (
            "fashion7",
            "2707c52cae33bce2bc0bbe29179d6346af98e31e0918c87858d4d90fbe882a8a",
        ),
        (
            "mnist1d",
            "365c9c5fc96e44f05e61bbcd893d8b52746fff51df7715a82168a112ea31d7cd",
        ),
        (
            "opticks",
            "fed4e8845ae9e4c94f491162256bfdc972e1183c0d6791491fec01d8e5e2c98d",
        ),
        (
            "fashion14",
            "e0d4ae338ce4a066fffe43e07d1cee955f359c3acf9715f12e6d7806a811ae80",
        ),
        (
            "mnist1d-large",
            "7b13622c709085ac2513944d6183ac031f45e58f559e0a1d757ad5d75a0763fe",
        ),
        (
            "bierce",
            "8b88af73f121046efbb9774700ff4708c793858cbf9f866e30e02a9a7983f7ed",
        ),
        (
            "landsat",
            "5dfdefaa0ee6ec6e614a1071ff48683799bcf5c0c1b9e4239850669367d46c02",
        ),
        (
            "fashion14-test",
            "99768789aee4732024f5ab7190708c7aeebc7cc58b212708e28f83bfaa0a0b38",
        ),
    ] {
        let dataset = DatasetCache::default()
            .load(&DataSource::new(name))
            .unwrap();
        assert_eq!(dataset.format_fingerprint(), digest, "{name}");
    }
}
