use super::*;

fn of(text: &str, name: &str) -> Fingerprint {
    let machine = Machine {
        host: format!("{name}.example.com"),
        checkouts: vec![format!("/home/{name}/ws")],
        home: Some(format!("/home/{name}")),
        temporary_dirs: vec!["/tmp".into()],
    };
    let mut printed = Printed::default();
    text.as_bytes().chunks(7).for_each(|piece| printed.push(piece, &machine));
    Fingerprint::of("exited with status 1", [printed], &machine)
}

/// `a{b|c}` is `ab` on the machine `alpha`, and `ac` on `beta`.
fn are_same(form: &str) -> bool {
    let side = |side: usize| {
        let parts = form.split(['{', '}']).enumerate();
        parts.map(|(at, part)| if at % 2 == 0 { part } else { part.split('|').nth(side).unwrap() }).collect::<String>()
    };
    of(&side(0), "alpha") == of(&side(1), "beta")
}

#[test]
fn times_dates_addresses_seeds_hosts_and_temporary_names_do_not_count() {
    for form in [
        "[{   20.00ns|1500.00us}] expected 3, got 4 at {5 ns|7 ps} ({0.1s|1m02.5s})",
        "a.vhd:9:5:@{20ns|1500ps}:(assertion error): é",
        "UVM_ERROR sb.sv(40) @ {100|7}: env.rx\n  Time: {10|25}  Scope: tb\ntb.v:9: $finish called at {1|20} (1ps)",
        "{2024-01-02T03:04:05.678Z|2026-12-31T23:59:59+01:00} {Thu Dec 31 11:29:15 UTC 2026|Fri Jan  1 01:00:00 CET 2027}",
        "{2024-01-02 03:04:05,678|2025-11-12 13:14:15,000} {Mon, 02 Jan 2024|Tue, 3 Feb 2025}",
        "** t.adds   FAIL   {10.00   0.00   9145.12|200.00  0.01   inf}  **",
        "{======|=====} 1 failed in {0.12s|10.12s} {======|=====}",
        "<Task at {0x1a2b3c0|0x7f3a2c001230}> {0x55d0c0ffee00|0x7ffc00001234} from {10.0.0.7:80|192.168.1.20:4000}",
        "Seeding Python random module with {17|4}, RANDOM_SEED={1|22} +seed={0x1f|3} (pid {7|81})",
        "{alpha|beta.example.com}: no answer on host {lic1|lic2.example.com}.",
        "\x1b[31m{/home/alpha|/home/beta}/ws/rtl/a.v:7\x1b[0m -I{/home/alpha|/home/beta}/lib",
        "/tmp/{tmpab_x9qzk|sim.Q1}/a.v /tmp/pytest-of-{a|b}/pytest-{1|20}/popen-gw{0|3}/t0 sim/{ab_x9qzk|12345678}_results.xml",
        "/nfs/{7|8}/results/sim-{1|2}/{0123456789abcdef|fedcba9876543210}0123456789abcdef/running-1-{1|9}/r.xml",
    ] {
        assert!(are_same(form), "{form}");
    }
}

#[test]
fn whatever_may_be_a_result_counts() {
    for form in [
        "ERROR: {1|100} mismatches in {228|404} LUTs",
        "UVM_ERROR @ 5: env.{uart|dma}.sb",
        "uart:\n{FAILED|ok}\ndma:\n{ok|FAILED}",
        "tb.vhd:{12|13}:34:56: wrong",
        "got {0x7f3a2c001230|0x7f3a2c001231}",
        "DECERR at {0x40001000|0x80002000}",
        "slack is {0.5|1.5} ns",
        "path: -{0.5|1.5} ns",
        "expected 10 ns, got {12|14} ns",
        "took {100|200} cycles",
        "a={3|4} s=1",
        "bytes {10|11}:20:30:40",
        "bytes 10:20:30:{40|41}",
        "timeout on host {read|write}",
        "host: {ok|FAILED}",
        "bad PID {3|9}",
        "test_seed: {1|2} errors",
        "** FMAX 1 2 {95.5|80.0} **",
        "{/home/alpha/ws/uart|/home/beta/ws/dma}/fifo.v",
        "/tmp/x/{uart|dma}.v",
        "/tb/{uart|dma}/check",
        "tmp_result{1|2} is wrong",
    ] {
        assert!(!are_same(form), "{form}");
    }
    let filler = "filler\n".repeat(BATCH / 4) + &"x".repeat(BATCH);
    assert!(!are_same(&format!("{filler}{{1|2}}{filler}")));
}

#[test]
fn what_follows_the_most_that_is_masked_counts_as_it_is() {
    let of = |text: &str| {
        let (mut printed, machine) =
            (Printed { masked_bytes: MOST_MASKED - 1, ..Printed::default() }, Machine::default());
        printed.push(text.as_bytes(), &machine);
        Fingerprint::of("", [printed], &machine)
    };
    assert_eq!(of("1 ns\n3 ns"), of("20 ns\n3 ns"));
    assert_ne!(of("1 ns\n3 ns"), of("1 ns\n4 ns"));
}

proptest::proptest! {
    #[test]
    fn any_text_has_a_fingerprint(text in "(/tmp|/|Dec |12:|0x|results/| \\*\\*|[ -~é\n\x1b]){0,60}") {
        assert_eq!(of(&text, "alpha"), of(&format!("\n{text}\n"), "alpha"));
    }
}
