use super::*;

#[test]
fn strings() {
    assert_values(
        Dialect::Cel,
        &[
            ("name + '!'", r#""Ada!""#),
            ("[size('héé'), name.size(), size(items), size(user), size(b'ab')]", "[3,3,3,3,2]"),
            ("[name.contains('d'), name.startsWith('A'), name.endsWith('x')]", "[true,true,false]"),
            (
                "['É'.lower(), upper('é'), 'Éa'.upperAscii(), 'A'.lowerAscii(), ' a '.trim()]",
                r#"["é","É","ÉA","a","a"]"#,
            ),
            ("['abca'.indexOf('a', 1), 'abca'.lastIndexOf('b'), 'abc'.charAt(1)]", r#"[3,1,"b"]"#),
            ("'abcd'.substring(0.5 * 2, 3) + 'abc'.reverse()", r#""bccba""#),
            ("['a-b-c'.replace('-', '+'), 'a-b-c'.replace('-', '', 1)]", r#"["a+b+c","ab-c"]"#),
            ("'a,b,c'.split(',', 2)", r#"["a","b,c"]"#),
            ("[user.tags.join(), items.join(', ')]", r#"["ab","3, 1, 2"]"#),
            (
                "'%s owes %.2f for %d %s'.format([name, price, n, items])",
                r#""Ada owes 9.50 for 2 [3, 1, 2]""#,
            ),
            ("strings.quote('a\"b')", r#""\"a\\\"b\"""#),
            (
                "[string(price * 2), string(yes), string(items), string(nothing)]",
                r#"["19","true","[3,1,2]","null"]"#,
            ),
            (
                "[int(text), int(2.9), double('1.5'), uint(3), bool('true'), dyn(1), string(bytes('é'))]",
                r#"[5,2,1.5,3,true,1,"é"]"#,
            ),
            (
                "[type(n), type(price), type(nothing), type(now())]",
                r#"["int","double","null_type","timestamp"]"#,
            ),
        ],
    );
}

#[test]
fn regular_expressions() {
    assert_values(
        Dialect::Cel,
        &[
            (r"[name.matches(r'^A\w+$'), matches(name, 'x' + '|y')]", "[true,false]"),
            (r"[regex.extract('a12b3', r'\d+'), regex.extract('a', r'\d').orValue('-')]", r#"["12","-"]"#),
            (r"regex.extractAll('a=1,b=2', r'\w=(\d)')", r#"["1","2"]"#),
            (r"regex.replace('a=1,b=2', r'(\w)=(\d)', '${2}:$1')", r#""1:a,2:b""#),
            ("regex.replace('a-b', '(a)-(?P<x>b)', '$1_$2x $$1 $x $0')", r#""a_bx $1 b a-b""#),
            (r"['１'.matches(r'\d'), 'é'.matches(r'[\w]'), '\u00a0'.matches(r'\s')]", "[false,false,false]"),
            (r"['１'.matches(r'^\D$'), 'é'.matches(r'^[^\w-]$'), 'é'.matches(r'\pL')]", "[true,true,true]"),
            (r"['éa'.matches(r'\ba'), 'éa'.matches(r'\Ba'), ' '.matches(r'(?x)^\s$')]", "[true,false,true]"),
            (r"['１'.matches('\\' + 'd'), r'\d'.matches(r'^\\d$')]", "[false,true]"),
        ],
    );
}

#[test]
fn lists_and_maps() {
    assert_values(
        Dialect::Cel,
        &[
            ("[2.5, 1, 2u].sort()", "[1,2,2.5]"),
            ("[2, 1, 2.0, '2', [1], list].distinct()", r#"[2,1,"2",[1]]"#),
            (
                "[items.reverse(), items.slice(1, 3), [items, [[4]]].flatten(), [[[4]]].flatten(2)]",
                "[[2,1,3],[1,2],[3,1,2,[4]],[4]]",
            ),
            ("[items.first(), items.last(), [].last()]", "[3,2,null]"),
            ("lists.range(3)", "[0,1,2]"),
            ("[items.contains(1), user.contains('zip')]", "[true,false]"),
            ("[map.keys(), map.values()]", r#"[["k"],[1]]"#),
            ("{'a': 1, 'k': 0}.merge(map)", r#"{"a":1,"k":1}"#),
            (
                "[sets.contains(items, [1.0]), sets.equivalent(items, [1, 2, 3, 3]), sets.intersects(items, [7])]",
                "[true,true,false]",
            ),
            (
                "[optional.of(1).value(), optional.none().hasValue(), optional.ofNonZeroValue([]).hasValue()]",
                "[1,false,false]",
            ),
        ],
    );
}

#[test]
fn maths() {
    assert_values(
        Dialect::Cel,
        &[
            (
                "[items.sum(), lines.map(l, l.cost).sum(), [].sum(), [big, 1].sum()]",
                "[6,3.5,0,9007199254740994]",
            ),
            (
                "[items.min(), max(1, price, n), math.least(n, 0.5), math.greatest(items), max(user.tags)]",
                r#"[1,9.5,0.5,3,"b"]"#,
            ),
            (
                "[math.floor(price), math.ceil(price), math.round(-price), math.trunc(-price), math.floor(big)]",
                "[9,10,-10,-9,9007199254740993]",
            ),
            ("[math.round(1.005, 2), math.round(2 / 3, 3), math.round(n, 2)]", "[1.01,0.667,2]"),
            (
                "[math.abs(-price), math.sign(-n), math.sqrt(9), math.pow(3, 39), math.pow(2, -1)]",
                "[9.5,-1,3,4052555153018976267,0.5]",
            ),
            ("[math.bitAnd(6, 3), math.bitOr(6, 3), math.bitXor(6, 3), math.bitNot(0)]", "[2,7,5,-1]"),
            ("[math.bitShiftLeft(1, 4), math.bitShiftRight(16, 2)]", "[16,4]"),
            ("[math.isFinite(n), math.isInf(price), math.isNaN(price)]", "[true,false,false]"),
        ],
    );
}

#[test]
fn time() {
    assert_values(
        Dialect::Cel,
        &[
            ("now()", r#""2027-01-31T15:04:05Z""#),
            ("now() + duration('2d')", r#""2027-02-02T15:04:05Z""#),
            ("duration('1.5s') + now() - duration('1m')", r#""2027-01-31T15:03:06.5Z""#),
            ("timestamp('2027-01-01T02:00:00+02:00')", r#""2027-01-01T00:00:00Z""#),
            ("[timestamp(86400), int(timestamp('1970-01-01T00:01:00Z'))]", r#"["1970-01-02T00:00:00Z",60]"#),
            ("now() - timestamp('2027-01-31T13:34:05Z')", r#""1h30m""#),
            ("[duration('-90s'), duration('0s'), string(duration('100ms'))]", r#"["-1m30s","0s","100ms"]"#),
            ("now() > timestamp('2027-01-01T00:00:00Z') && duration('1h') == duration('60m')", "true"),
            (
                "[now().getFullYear(), now().getMonth(), now().getDate(), now().getDayOfMonth(), now().getDayOfYear()]",
                "[2027,0,31,30,30]",
            ),
            (
                "[now().getDayOfWeek(), now().getHours('Asia/Tokyo'), now().getMinutes(), now().getSeconds()]",
                "[0,0,4,5]",
            ),
            ("[now().getMilliseconds(), duration('2h').getMinutes()]", "[0,120]"),
            (
                "[now().formatTime('%d.%m.%Y'), now().formatTime('%H:%M', 'Europe/Oslo')]",
                r#"["31.01.2027","16:04"]"#,
            ),
        ],
    );
}

#[test]
fn encodings_hashes_and_uuids() {
    assert_values(
        Dialect::Cel,
        &[
            ("json.encode({'b': items, 'a': top})", r#""{\"b\":[3,1,2],\"a\":18446744073709551615}""#),
            (r#"json.decode('{"z": [1, {"y": 2.5}], "a": null}')"#, r#"{"z":[1,{"y":2.5}],"a":null}"#),
            (r#"json.decode('{"z": [1, {"y": 2.5}]}').z[1].y"#, "2.5"),
            (
                "[base64.encode('hi'), base64.encode(b'\\xff'), base64.decode('aGk='), base64.decode('aGk')]",
                r#"["aGk=","/w==","hi","hi"]"#,
            ),
            ("[hex.encode('hi'), hex.decode('6869')]", r#"["6869","hi"]"#),
            ("[url.encode('a b/é-'), url.decode('a%20b')]", r#"["a%20b%2F%C3%A9-","a b"]"#),
            ("hash.md5('abc')", r#""900150983cd24fb0d6963f7d28e17f72""#),
            ("hash.sha1('abc')", r#""a9993e364706816aba3e25717850c26c9cd0d89d""#),
            ("hash.sha256('abc')", r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#),
            ("hash.sha512('abc').substring(0, 16)", r#""ddaf35a193617aba""#),
            (
                "hash.hmacSha256('Jefe', 'what do ya want for nothing?')",
                r#""5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843""#,
            ),
            (
                "[uuid(), uuid()]",
                r#"["00000000-0000-4000-8000-000000000000","00000000-0000-4000-8000-000000000001"]"#,
            ),
        ],
    );
}

#[test]
fn the_manual_lists_every_function_and_library() {
    let manual = include_str!("../../../docs/expressions.md");
    let functions = crate::expr::program::function_names().map(|name| format!("`{name}("));
    let libraries = crate::expr::LIBRARIES.iter().map(|name| format!("`{name}`"));
    table(functions.chain(libraries), |entry| (!manual.contains(&entry)).then_some(entry));
}
