//! Seeded properties of the judgement.

use super::*;

fn rule_sets(fixture: &Fixture) -> Vec<Rules> {
    let lists: [&[&str]; 3] =
        [&[], &["+Bash(git:*)", "+write-in-cwd", "?network"], &["-Bash(touch:*)", "-delete-in-cwd"]];
    let modes = [Mode::Default, Mode::Plan, Mode::Accept, Mode::Yolo];
    modes.iter().flat_map(|mode| lists.map(|list| fixture.rules(*mode, list))).collect()
}

#[test]
fn adding_a_part_never_makes_a_verdict_milder() {
    let fixture = Fixture::new();
    let (rule_sets, mut random) = (rule_sets(&fixture), fastrand::Rng::with_seed(3));
    let commands = [lines(READ_ONLY), lines(ROUNDABOUT)].concat();
    let shapes = [
        "A⏎B",
        "B⏎A",
        "(⏎A⏎) && {⏎B⏎}",
        "{⏎B⏎} | {⏎A⏎}",
        "if B⏎then A⏎fi",
        "echo \"$(⏎A⏎)\"⏎B",
        "while B⏎do A⏎done",
    ];
    for _ in 0..1500 {
        let [one, other] = [(); 2].map(|()| *random.choice(&commands).unwrap());
        // A `cd` or an assignment before a command changes what that command means.
        let other = format!("(⏎{other}⏎)");
        let pieces = random.choice(shapes).unwrap().split('A').map(|piece| piece.replace('B', &other));
        let whole = pieces.collect::<Vec<_>>().join(one);
        let rules = random.choice(&rule_sets).unwrap();
        let (alone, together) = (bash(one, rules), bash(&whole, rules));
        assert!(together.verdict >= alone.verdict && together.read_only <= alone.read_only, "{whole}");
    }
}

#[test]
fn narrowing_rules_never_make_a_verdict_milder() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(5);
    let commands = [lines(READ_ONLY), lines(ROUNDABOUT)].concat();
    let narrowing =
        ["?read-in-cwd", "-network", "?Bash(git:*)", "-Edit(*.txt)", "?Bash", "-Read(src)", "?write-in-cwd"];
    for _ in 0..500 {
        let mode = random.choice([Mode::Default, Mode::Plan, Mode::Auto, Mode::DontAsk, Mode::Yolo]).unwrap();
        let list = [random.choice(narrowing).unwrap(), "+Bash(sed:*)", random.choice(narrowing).unwrap()];
        let command = random.choice(&commands).unwrap();
        let [wider, narrower] =
            [&list[..2], &list].map(|list| bash(command, &fixture.rules(mode, list)).verdict);
        assert!(narrower >= wider, "{command} {list:?} {mode:?}");
    }
}

#[test]
fn any_text_gets_a_verdict_with_a_part_that_explains_it() {
    let fixture = Fixture::new();
    let (rule_sets, mut random) = (rule_sets(&fixture), fastrand::Rng::with_seed(7));
    let commands = [lines(READ_ONLY), lines(ROUNDABOUT)].concat();
    let signs: Vec<_> =
        "$ ${ $( $(( ) )) } { ` ' \" \\ \n \r \0 é 字 [ ] [[ * ~ < << <<- <<< > & | ; # = , .. - -- /"
            .split(' ')
            .collect();
    for _ in 0..4000 {
        let mut command = random.choice(&commands).unwrap().replace('⏎', "\n");
        for _ in 0..random.usize(1..5) {
            let at = command.floor_char_boundary(random.usize(..=command.len()));
            let end = command.floor_char_boundary(at + random.usize(..3));
            command.replace_range(at..end, random.choice(&signs).unwrap());
        }
        let judgement = bash(&command, random.choice(&rule_sets).unwrap());
        assert!(judgement.parts.iter().any(|part| part.verdict == judgement.verdict), "{command}");
    }
}
