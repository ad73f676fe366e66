%% Renders generated expressions with EMQX's evaluator and with ours, and expects the same value
%% or an error from both. The generator avoids the differences in docs/key-expressions.md.
-module(emqx_agent_variform_SUITE).

-export([all/0, suite/0, init_per_suite/1, end_per_suite/1]).
-export([generated_expressions_agree/1, damaged_expressions_agree/1]).

-define(SEED, 41).
-define(EXPRESSIONS, 20_000).
-define(EMQX_APPS, ["emqx_utils", "emqx", "jiffy"]).

all() -> [generated_expressions_agree, damaged_expressions_agree].

suite() -> [{timetrap, {minutes, 15}}].

init_per_suite(Config) ->
    case os:getenv("EMQX_HOME", "") of
        "" ->
            {skip, "EMQX_HOME is not set, so Variform is not compared with EMQX's"};
        Home ->
            Pattern = "lib/{" ++ string:join(?EMQX_APPS, ",") ++ "}-*/ebin",
            Paths = [filename:join(Home, Path) || Path <- filelib:wildcard(Pattern, Home)],
            ok = code:add_pathsz(Paths),
            %% EMQX finds functions and hash algorithms among the atoms that already exist.
            ok = code:ensure_modules_loaded([emqx_variform, emqx_variform_bif, crypto]),
            [{emqx_paths, Paths} | Config]
    end.

end_per_suite(Config) ->
    code:del_paths(proplists:get_value(emqx_paths, Config)).

generated_expressions_agree(_Config) ->
    Values = compare(fun() -> generate(scalar, rand:uniform(4)) end),
    true = Values > ?EXPRESSIONS div 2.

damaged_expressions_agree(_Config) ->
    Values = compare(fun() -> damage(generate(syntax, 2)) end),
    true = Values > 0 andalso Values < ?EXPRESSIONS.

%% Returns how many of the expressions had a value.
compare(Generate) ->
    _ = rand:seed(exsss, ?SEED),
    Port = start_ours(),
    Sources = [unicode:characters_to_binary(Generate()) || _ <- lists:seq(1, ?EXPRESSIONS)],
    Outcomes = [{Source, emqx(Source), ours(Port, Source)} || Source <- Sources],
    port_close(Port),
    case lists:usort([{size(S), S, {emqx, A}, {ours, B}} || {S, A, B} <- Outcomes, A =/= B]) of
        [] -> length([ok || {_, {ok, _}, _} <- Outcomes]);
        Unequal -> ct:fail("~b differ:~n~tp", [length(Unequal), lists:sublist(Unequal, 25)])
    end.

emqx(Source) ->
    case emqx_variform:render(Source, bindings()) of
        {ok, Value} -> {ok, Value};
        {error, _} -> error
    end.

%% Cargo looks for the workspace above the current folder, which Common Test makes inside _build.
start_ours() ->
    Args = ["run", "--quiet", "--package", "emqx-agent-variform", "--example", "render"],
    Options = [{args, Args}, {line, 1 bsl 20}, binary, exit_status],
    open_port({spawn_executable, os:find_executable("cargo")}, Options).

ours(Port, Source) ->
    port_command(Port, [json:encode(#{expression => Source, bindings => bindings()}), $\n]),
    receive
        {Port, {data, {eol, <<"ok ", Hex/binary>>}}} -> {ok, binary:decode_hex(Hex)};
        {Port, {data, {eol, <<"error ", _/binary>>}}} -> error;
        {Port, Other} -> ct:fail({our_evaluator_ended, Source, Other})
    end.

bindings() ->
    #{
        <<"message">> => #{
            <<"topic">> => <<"$evt/pump/7//reading">>,
            <<"from">> => <<"Dev-007">>,
            <<"qos">> => 1,
            <<"payload">> =>
                ~B({"id":41,"at":{"site":"Oslo","temp":-3.25},"on":true,"no":null})
        },
        <<"event">> => #{
            <<"name">> => <<" Grüße, ΟΔΟΣ e\x{301} 🇳🇴 "/utf8>>,
            <<"serial">> => 123456789012345678901234567890123456789012345,
            <<"level">> => 0.12345678905,
            <<"tags">> => [<<"b">>, <<>>, <<"a">>, 3, <<"b">>],
            <<"off">> => false,
            <<"none">> => null,
            <<"empty">> => []
        }
    }.

generate(Type, Depth) ->
    Forms =
        case Depth > 0 andalso rand:uniform(8) > 1 of
            true -> calls(Type);
            false -> leaves(Type)
        end,
    write(pick(Forms), Depth - 1).

%% A form is a type to generate, a call, an array, a choice, or source text.
write(Type, Depth) when is_atom(Type) -> generate(Type, Depth);
write({array, Items}, Depth) -> ["[", write_all(Items, Depth), "]"];
write({one_of, Words}, _Depth) -> ["'", pick(Words), "'"];
write({Name, Args}, Depth) -> [Name, "(", write_all(Args, Depth), ")"];
write(Text, _Depth) -> Text.

write_all(Forms, Depth) -> lists:join(", ", [write(Form, Depth) || Form <- Forms]).

%% A `text` is ASCII; `unicode` is not, and `bytes` need not be UTF-8.
leaves(scalar) ->
    [text, unicode, number, boolean, "event.tags", "event.empty", "message"];
leaves(text) ->
    ["message.topic", "message.from", "message.from", "event.none", "true", {one_of, words()}] ++
        [{one_of, words()}, {one_of, words()}, pick(["absent.key", "message.payload", "\"it's\""])];
leaves(unicode) ->
    ["event.name", "'naïve/日本'"];
leaves(bytes) ->
    [text, unicode];
leaves(small) ->
    [integer_to_list(rand:uniform(7) - 1), "message.qos"];
leaves(integer) ->
    [small, "-12", "+007", "4294967296", "-170141183460469231731687303715884105728"];
leaves(number) ->
    Float = float_to_list(rand:normal() * math:pow(10, rand:uniform(32) - 13), [short]),
    [integer, Float, Float, "event.level", "event.serial", "1.0", "-0.0", "0.99999999999"];
leaves(boolean) ->
    ["event.off", "false"];
leaves(list) ->
    ["event.tags", {array, [text]}, {array, [text, integer, text]}, {array, [number, number]}];
leaves(item) ->
    [text, number, boolean];
leaves(syntax) ->
    ["message.from", "message..qos.", "'a b'", "\"'\"", "-1.50e+2", "+12", "true"].

calls(scalar) ->
    [text, text, text, unicode, bytes, integer, boolean, item];
calls(text) ->
    Side = {one_of, ["leading", "trailing"]},
    Base64 = {one_of, ["urlsafe", "no_padding", "other"]},
    Replacement = {one_of, ["", "_", "<&>", ~S(\2\1), ~S(\g{1}0\&\\), ~S(\g1\0)]},
    Format = {one_of, ["~s:~b", "~4s|~-4B|", "~-6.2._s~4..0b~n", "~ts~~~.16B", "~s", "~p~w"]},
    [{Name, [text]} || Name <- ["lower", "upper", "reverse", "trim", "ltrim", "rtrim"]] ++
        [{Name, [text, separator()]} || Name <- ["trim", "ltrim", "rtrim", "rm_prefix", "find"]] ++
        [
            {"substr", [text, small]},
            {"substr", [text, small, small]},
            {"find", [text, separator(), Side]},
            {"replace", [text, separator(), text]},
            {"replace", [text, separator(), text, pick([Side, "'all'"])]},
            {"pad", [text, small]},
            {"pad", [text, "12", pick([Side, "'both'"]), separator()]},
            {"concat", [list]},
            {"concat", [item, item]},
            {"any_to_str", [pick([item, {"tokens", [text, separator()]}, {array, ["72", "105"]}])]},
            {"join_to_string", [list]},
            {"join_to_string", [separator(), list]},
            {"sprintf_s", [Format, {array, [text, integer]}]},
            {"sprintf_s", ["'~f ~8.2f'", {array, ["event.level", "-3.14159"]}]},
            {"unescape", [{one_of, [~S(a\tb\\n), ~S(\x41z\?), ~S(\q), ~S(\x)]}]},
            {"regex_replace", [text, regex(), Replacement]},
            {"topic_join", [list]},
            {"topic_join", [text, item]},
            {"bin2hexstr", [bytes]},
            {"int2hexstr", [integer]},
            {"base64_encode", [bytes]},
            {"base64_encode", [bytes, Base64, Base64]},
            {"hash", [{one_of, algorithms()}, bytes]},
            {"coalesce", [text, text]},
            {"coalesce", [{array, [text, text, text]}]},
            {"iif", [item, text, text]}
        ];
calls(unicode) ->
    [{Name, [unicode]} || Name <- ["lower", "upper", "trim"]] ++
        [
            {"substr", [unicode, small, small]},
            {"pad", [unicode, "20"]},
            {"concat", [unicode, text]}
        ];
calls(bytes) ->
    Base64 = {one_of, ["urlsafe", "no_padding"]},
    Irregular = {one_of, ["QQ", "QR==", "Q Q==", "-_8", "Q"]},
    Encoded = pick([{"base64_encode", [bytes, Base64]}, Irregular]),
    [
        {"hexstr2bin", [pick([{"bin2hexstr", [bytes]}, {one_of, ["abc", "fF", "xy"]}])]},
        {"base64_decode", [Encoded]},
        {"base64_decode", [Encoded, Base64, Base64]},
        {"regex_replace", [unicode, {one_of, ["[^a-z]", "^...", "\\s"]}, "'_'"]}
    ];
calls(small) ->
    [{"hash_to_range", [bytes, "0", "5"]}, {"map_to_range", [bytes, "1", "4"]}];
calls(integer) ->
    [
        {"strlen", [pick([text, unicode])]},
        {"ascii", [bytes]},
        {"hash_to_range", [bytes, "-5", "18446744073709551615"]},
        {"map_to_range", [number, small, "1000"]}
    ];
calls(number) ->
    [integer | leaves(number)];
calls(boolean) ->
    Relation = pick(["eq", "neq", "lt", "lte", "gt", "gte"]),
    Filter = {one_of, ["#", "+/#", "$evt/+/7/#", "$evt/pump/+/+/+", "a/b", "/+/#/", "+"]},
    [
        {"str_" ++ Relation, [item, item]},
        {"num_" ++ Relation, [number, number]},
        {"regex_match", [text, regex()]},
        {"topic_match", [text, Filter]},
        {"is_empty", [pick([item, list])]},
        {"is_empty_val", [pick([item, list])]},
        {"not", [boolean]},
        {"lists.member", [item, list]}
    ];
calls(list) ->
    Mode = {one_of, ["notrim", "leading", "leading_notrim", "trailing", "trailing_notrim"]},
    [{"lists." ++ Name, [list]} || Name <- ["reverse", "sort", "usort", "droplast"]] ++
        [
            {"split", [text, separator()]},
            {"split", [text, separator(), Mode]},
            {"tokens", [text, separator()]},
            {"tokens", [text, separator(), "'nocrlf'"]},
            {"regex_extract", [text, regex()]},
            {"topic_split", [text]},
            {"lists.append", [list, list]},
            {"lists.nthtail", [small, list]},
            {"lists.sublist", [list, small]},
            {"lists.sublist", [list, small, small]}
        ];
calls(item) ->
    Path = {one_of, ["id", "at.site", "at.temp", "on", "no", "absent", "id.x", ""]},
    Token = {"concat", [{array, ["'h.'", {"base64_encode", [text, "'urlsafe'"]}, "'.s'"]}]},
    [{Name, [list]} || Name <- ["lists.last", "lists.min", "lists.max", "coalesce"]] ++
        [
            {"nth", [pick([small, "'2'"]), list]},
            {"lists.nth", [small, list]},
            {"json_value", [pick(["message.payload", text]), Path]},
            {"jwt_value", [pick([Token, text]), Path]},
            {"str_comp", [item, item]},
            {"num_comp", [number, number]},
            {"coalesce", [item, item]}
        ];
calls(syntax) ->
    [{"concat", [syntax, syntax]}, {"concat", [{array, [syntax, syntax]}]}, {"coalesce", []}].

words() -> ["", "a/b", "/a//b/", "  Pump 7\t", "aaa", "a,b;;c", "+/#", "2027-01-02", "41"].

separator() -> {one_of, ["/", "a", "aa", " ", ",;", "-", "", "Dev-", "7/"]}.

regex() ->
    {one_of, [
        ~S"(\d+)",
        ~S"^(\w+)-(\d+)$",
        ~S"(a)|(b)",
        ~S"/([^/]*)",
        ~S"(?i)PUMP\b",
        ~S"a*",
        ~S"(.)\1",
        ~S"(?<=/)\w+(?=/)",
        ~S"[[:upper:]\-]{1,2}",
        ~S"(?<year>\d{4})-(x)?"
    ]}.

algorithms() ->
    string:lexemes(
        "md4 md5 sha sha1 sha224 sha256 sha384 sha512 sha3_224 sha3_256 sha3_384 sha3_512 "
        "shake128 shake256 blake2b blake2s crc",
        " "
    ).

%% Drops a character, adds one, or both.
damage(Source) ->
    Characters = unicode:characters_to_list(Source),
    {Before, After} = lists:split(rand:uniform(length(Characters)) - 1, Characters),
    [Before, pick(["", "", [pick("()[],'\" \n.-+e1_$")]]), pick([After, tl(After)])].

pick(Choices) -> lists:nth(rand:uniform(length(Choices)), Choices).
