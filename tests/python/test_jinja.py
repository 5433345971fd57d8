"""The template interpreter against jinja2, set up by transformers.

varve may refuse what jinja2 can do, by name. It must never give other text.
"""

import random
from copy import deepcopy

import pytest

from chat_oracles import chat_tool, compile_template

VARIABLES = {
    "text": "  Héllo, wörld\u2003ß\n",
    "quoted": 'it\'s "x" \\ \x00\x7f\xa0\u200b🙂 <a&b>',
    "words": ["b", "A", "c", "a"],
    "numbers": [3, -1, 2.5, 1e-07, 1e16, True],
    "huge": 2**70,
    "nothing": None,
    "schema": {"type": "array", "items": {"type": "string"}, "b": [], "A": {}, "pop": 1},
    "rows": [{"k": "x", "n": 2}, {"k": "Y", "n": 1}, {"k": "x"}],
    "wide": {str(key): key for key in range(40)},
}

# Each of these must be rendered.
TEMPLATES = [
    "a\r\n  {% if true %}\r\n  b\n\t{% endif %}  \nc\n",
    "a \n {%- if true -%} \n b {%+ endif +%}\n c {#- x -#} d\n  {# y #}\n  {{- 1 -}} \n{{ 2 }}\n\n",
    "{{ 1 }}  {% if true %}a{% endif %}\n\u00a0 {% set x = 1 %}\nb { } {{ {'a': {'b': 1}} }}",
    r"""{{ 'a\n\t\\\'\x41\101\u00e9\U0001F642\q' "b" }}{{ "%}" }}{{ '}}' }}""",
    "{{ 1_000 + 1e3 }} {{ [[1, 2]].0.1 }} {{ -2 ** 2 }} {{ 2 ** 3 ** 2 }} {{ 1 ~ 2 * 3 }} {{ 1, }}",
    "{{ -7 // 2 }} {{ -7 % 2 }} {{ 7 % -2 }} {{ 7.5 // -2 }} {{ -7.5 % 2 }} {{ 6 / 3 }} {{ -0.0 }}",
    "{{ 1 < 2 < 3 }}{{ 3 > 2 > 2 }}{{ not 1 in [2] }}{{ 1 not in [1] }}{{ 0 or '' or none }}",
    "{{ 1 if false }}|{{ 1 if false else 2 if false else 3 }}|{{ 1 and 2 }}|{{ [1, 2] < [1, 3] }}",
    "{{ numbers }} {{ schema }} {{ [quoted, 'it\\'s', missing, (1,), ()] }} {{ huge }} "
    "{{ nothing }}",
    "{{ [numbers, schema, quoted, huge, nothing] | tojson }}"
    "{{ quoted | tojson(ensure_ascii=true) }}",
    "{{ schema | tojson(indent=2, sort_keys=true) }}{{ {1: 2, none: 3} | tojson(indent=0) }}",
    "{{ schema | tojson(separators=(',', ':')) }}{{ rows | tojson(indent='\\t') }}",
    "{{ schema.items is mapping }}{{ schema['items'].type }}{{ schema.pop }}{{ schema['pop'] }}",
    "{{ rows[0]['items'] is defined }}{{ text.title is defined }}{{ nothing.a }}{{ words[9] }}",
    "{{ wide['39'] }}{{ wide.get('40', 'no') }}{{ '7' in wide }}{{ wide == dict(wide) }}",
    "{{ text[3] }}{{ text[-2] }}{{ text[3:8] }}{{ text[::-2] }}{{ words[:-1] }}{{ words[9::-3] }}",
    "{{ text | length }}{{ text | trim }}{{ text | upper }}{{ 'ΟΔΟΣ İ' | lower }}"
    "{{ text | title }}",
    "{{ \"o'neil-x y\".title() }}{{ \"o'neil-x\" | title }}{{ 'aB c' | capitalize }}",
    "{{ text.split() }}{{ text.split(none, 1) }}{{ text.rsplit(none, 1) }}{{ 'a,,b,'.split(',') }}",
    "{{ 'aaa'.rsplit('aa', 1) }}{{ ''.split(',') }}{{ 'a\\r\\nb\\x0c\\n'.splitlines() }}",
    "{{ text.strip(' Hß\\n') }}|{{ text.lstrip() }}|{{ text.rstrip('\\n') }}|{{ text.count('l') }}",
    "{{ 'abc'.replace('', '-') }}{{ 'aaa' | replace('a', 1, 2) }}{{ text.find('w') }}",
    "{{ text.startswith(('x', '  ')) }}{{ text.endswith('') }}{{ 'ab'.removeprefix('a') }}",
    "{{ '{}{{}}{a}'.format(1, a=[2]) }}{{ '%s%%%d' % ('a', 2) }}{{ '%s' | format(3) }}",
    "{{ 'a\\n\\nb' | indent }}{{ 'a\\n\\nb\\n' | indent(2, true, true) }}{{ '-'.join(words) }}",
    "{{ '<' | safe + quoted }}{{ quoted + '>' | safe }}{{ '<' | safe ~ quoted }}"
    "{{ quoted | e | e }}",
    "{{ ' 12 ' | int }}{{ '1.9' | int }}{{ 'x' | int(7) }}{{ '1e3' | float }}{{ 2.5 | round }}",
    "{{ words | sort }}{{ words | sort(true, true) }}{{ words | unique | list }}{{ words | max }}",
    "{{ schema | dictsort }}{{ rows | sort(attribute='k') }}{{ numbers | sum }}{{ -3 | abs }}",
    "{{ rows | map(attribute='n', default=0) | join(',') }}{{ words | map('upper') | first }}",
    "{{ rows | selectattr('k', 'equalto', 'x') | list }}{{ rows | rejectattr('n') | list }}",
    "{{ numbers | select('>', 1) | list }}{{ 1 if [] | select }}{{ words | reverse | list }}",
    "{{ missing | default('a') }}{{ '' | d('b', true) }}{{ missing | length }}{{ [] | first }}",
    "{{ missing is iterable }}{{ text is sequence }}{{ true is number }}{{ 1 is sameas true }}",
    "{{ 4 is divisibleby 2 }}{{ 3 is odd }}{{ 1 is in [1] }}{{ schema.keys() is sequence }}",
    "{% for k, (a, b) in {'x': (1, 2)}.items() %}{{ k }}{{ a }}{{ b }}{% endfor %}",
    "{% for w in words if w != 'A' %}{{ loop.index }}/{{ loop.length }}{{ loop.previtem }}"
    "{{ loop.nextitem }}{{ loop.revindex0 }}{{ loop.first }}{{ loop.last }}{% endfor %}",
    "{% set s = namespace(stop=false) %}{% for w in words if not s.stop %}{{ w }}"
    "{% set s.stop = w == 'A' %}{% endfor %}",
    "{% for i in range(5, 0, -1) %}{% if i == 4 %}{% continue %}{% elif i == 2 %}{% break %}"
    "{% endif %}{{ i }}{% endfor %}{% for i in missing %}{% else %}none{% endfor %}",
    "{% for i in [1] %}{% break %}{% else %}a{% endfor %}{% for c in 'é🙂' %}{{ c }},{% endfor %}",
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}",
    "{% for i in [1] %}[{{ text }}]{% endfor %}{% set text = 1 %}{% set words = words[0] %}"
    "{{ words }}",
    "{% macro f(a, b=a + 1, c=none) %}{{ a }}{{ b }}{{ c }}{{ late }}{{ i }}{% endmacro %}"
    "{% set late = 'L' %}{% for i in [1] %}{{ f(1) }}{{ f(*[1, 2], **{'c': 3}) }}{% endfor %}",
    "{% macro f(n) %}{% macro g() %}{{ n }}{% endmacro %}{{ g() }}{{ f(n - 1) if n }}{% endmacro %}"
    "{{ f(3) }}",
    "{% set a, b = 1, 2 %}{% set c | upper | trim %} x{{ a }} {% set b = 3 %}{% endset %}"
    "{{ c }}{{ b }}",
    "{% filter upper %}a{% endfilter %}{% generation %}{% set x = 1 %}b{% endgeneration %}{{ x }}",
    "{{ strftime_now('%d %b %Y, %B %-d, %A %H:%M') }}{{ dict([(1, 2)], a=3) }}{{ 'ab' * 2 }}",
]

ATOMS = [*VARIABLES, "missing", "0", "1", "-2", "2.0", "true", "none", "''", "'a'", "'l'", "'k'"]
OPERATORS = "+ - * / // % ~ == != < >= in and or"
MEMBERS = "k n type get(X) items() keys() split(X) strip(X) find(X)"
FILTERS = """abs capitalize default(X) default(X,true) dictsort first float indent int items join(X)
    last length list lower map('string') map(attribute=X) max min reject replace(X,X) reverse round
    safe select selectattr(X) sort string sum title tojson trim unique upper"""
TESTS = """defined none boolean integer float number string mapping sequence iterable even true
    eq(X) in(X)"""
FORMS = [
    *("(not X)", "(X if X else X)", "[X, X]", "(X, X)", "{X: X}", "X[X]", "X[X:X]", "X[::X]"),
    *(f"(X {operator} X)" for operator in OPERATORS.split()),
    *(f"(X).{name}" for name in MEMBERS.split()),
    *(f"(X | {name})" for name in FILTERS.split()),
    *(f"(X is {name})" for name in TESTS.split()),
]


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    first, *rest = rng.choice(FORMS).split("X")
    return first + "".join(random_expression(rng, depth - 1) + part for part in rest)


def render_both(build_dir, sources):
    """For each, jinja2's text or None, and varve's answer."""
    environment = compile_template("").environment
    answers = chat_tool(build_dir, [{"template": source, **VARIABLES} for source in sources])
    for source, answer in zip(sources, answers, strict=True):
        try:
            yield source, environment.from_string(source).render(deepcopy(VARIABLES)), answer
        except Exception:
            yield source, None, answer


def test_the_language(build_dir):
    for source, expected, answer in render_both(build_dir, TEMPLATES):
        assert answer == {"text": expected}, source


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_random_expressions(build_dir, pytestconfig):
    rng = random.Random(1)
    count = 100_000 if pytestconfig.getoption("--large-models") else 2000
    sources = ["{{ " + random_expression(rng, rng.randint(1, 3)) + " }}" for _ in range(count)]
    results = [r for r in render_both(build_dir, sources) if "text" in r[2] and r[1] is not None]
    assert len(results) > count / 3
    assert [result for result in results if result[1] != result[2]["text"]] == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n{% include 'x' %}", "line 2: the tag 'include' is not supported"),
        ("{{ text | wordwrap }}", "the filter or test 'wordwrap' is not supported"),
        ("{{ text.zfill(3) }}", "the method 'zfill' of this string is not supported"),
        ("{% set g = words | select %}{{ g | first }}{{ g | list }}", "twice is not supported"),
        ("{{ words.append(1) }}", "'append' is undefined"),
        ("{{ missing.a }}", "'missing' is undefined"),
        ("\n\n{{ raise_exception('No ' ~ 1) }}", "line 3: No 1"),
        ("{% if a %}", "'endif' is missing at the end"),
        ("{% for i in range(99999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", "steps"),
        ("{{ 'a' * 10**15 }}", "steps"),
        ("{{ 'a' * 1000 * 10**9 }}", "it needs more than 64 MiB"),
        ("{% macro f() %}{{ [f()] | join }}{% endmacro %}{{ f() }}", "it recurses too deep"),
        ("{{ " + "(" * 9999, "a tag has no end"),
        ("{{ " + "(" * 9999 + ")" * 9999 + " }}", "nesting this deep"),
        ("{{ a" + ".b" * 9999 + " }}", "nesting this deep"),
        ("{% set n = namespace() %}{% set n.me = [n] %}", "keeping a namespace"),
        (
            "{% set n = namespace(a=0) %}{% for i in range(999) %}{% set n.a = [n.a] %}"
            "{% endfor %}",
            "is not supported",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_failure_names_its_cause(build_dir, source, message):
    [answer] = chat_tool(build_dir, [{"template": source, **VARIABLES}])
    assert message in answer["error"]
