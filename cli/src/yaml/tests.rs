use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::{documents, emit, parse, rewrite};

/// Gives the first text the meaning of the second.
fn edited(before: &str, after: &str) -> Option<String> {
    rewrite(before, &parse(before).unwrap(), &parse(after).unwrap())
}

#[test]
fn an_edit_and_its_reverse_touch_nothing_else() {
    for (before, after) in [
        ("a: 0400 # why\nb: on\n# end\n", "a: 0400 # why\nb: on\nc: 'yes'\n# end\n"),
        ("a:\n- x\n\nb: '1'", "a:\n- x\n- name: z\n  k:\n    - '1'\n\nb: '1'\nc: {}"),
        ("a:\r\n    b: é\r\n", "a:\r\n    b: é\r\n    c:\r\n      d: true\r\n"),
        ("\u{feff}a: [x, \"v\", 'z']\n", "\u{feff}a: [p, \"q\", 'r']\n"),
        ("a: {b: [1] } # c\n", "a: {b: [1], \"c\": 2 } # c\n"),
        ("a:\n  - |\n    x\n\n# c\nb: 1\n", "a:\n  - |\n    x\n  - z\n\n# c\nb: 1\n"),
        ("a:\n  - # first\n    b:\n# c: d\n", "a:\n  - # first\n    b:\n  - z\n# c: d\n"),
        ("- a: 1\n", "- a: 1\n  b: 2\n"),
        ("{\n\t\"a\": 1\n}\n", "{\n\t\"a\": 1,\n\t\"b\": [\n\t  2\n\t]\n}\n"),
        ("a: {x: 1}\na: {z: 1}\n", "a: {x: 1}\na: {z: 1, \"b\": 2}\n"),
    ] {
        assert_eq!(edited(before, after).as_deref(), Some(after));
        assert_eq!(edited(after, before).as_deref(), Some(before));
    }
}

#[test]
fn what_is_shared_or_empty_is_written_out() {
    for (before, after) in [
        ("a: &l {k: v}\nb: *l\n", "a: &l {k: v}\nb:\n  k: v\n  m: w\n"),
        ("a: &l\n  k: v\nb: *l\n", "a: &l\n  k: v\n  m: w\nb:\n  k: v\n"),
        ("a: &l {k: v}\nb:\n  <<: *l\n", "a: &l {k: v}\nb:\n  <<: *l\n  k: w\n"),
        ("a:\nb: []\nc: null\n", "a:\n  k: v\nb:\n  - 1\nc:\n  - 2\n"),
        ("- a: 1\n  b: 2\n- [x, z, w]\n", "- b: 2\n- [z]\n"),
    ] {
        assert_eq!(edited(before, after).as_deref(), Some(after));
    }
}

#[test]
fn an_edit_that_would_change_another_value_is_refused() {
    assert_eq!(edited("a: &l {k: v}\nb: {<<: *l}\n", "a: {k: v, m: w}\nb: {k: v}\n"), None);
}

#[test]
fn documents_add_up_to_the_text() {
    let found: Vec<_> = documents("# a\n--- # b\nk: |\n  ---\n----: 1\n---").collect();
    assert_eq!(found, [(1, "# a\n"), (2, "--- # b\nk: |\n  ---\n----: 1\n"), (6, "---")]);
}

fn mapping() -> impl Strategy<Value = Value> {
    let text = "on|No|0400|1e3|~|-|--a=b:|[ -~é\\n\\x7f]{0,5}|[a-c]{1,2}";
    let leaf = prop_oneof![text.prop_map(Value::from), (0..3).prop_map(Value::from)];
    let fields = |inner| prop::collection::vec(("[a-d]|y", inner), 1..4).prop_map(Value::from_iter);
    let value = leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), fields(inner)]
    });
    fields(value.boxed()).prop_map(|mut mapping| {
        mapping["kind"] = "Pod".into();
        mapping
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_value_can_become_any_other(old in mapping(), new in mapping()) {
        let fields = old.as_object().unwrap().iter();
        let block: Vec<_> = fields.flat_map(|(key, value)| emit::block(Some(key), value)).collect();
        let flow = |is_spread| emit::flow(None, &old, is_spread).join("\n");
        for text in [block.join("\n"), flow(true), flow(false)] {
            prop_assert_eq!(&parse(&text).unwrap(), &old);
            prop_assert!(rewrite(&text, &old, &new).is_some(), "{}", text);
        }
    }
}
