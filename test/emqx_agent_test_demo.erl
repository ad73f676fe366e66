%% A demo as its script sets it up, on a throwaway broker and PostgreSQL, with the model that the
%% `OPENAI_' variables name. The broker is EMQX with `EMQX_HOME', and else the standalone binary.
-module(emqx_agent_test_demo).

-export([start/2, stop/1, rest/3, rest/4, ended/2]).

start(Script, Config) ->
    case string:trim(os:getenv("OPENAI_API_KEY", "")) of
        "" ->
            {skip, "OPENAI_API_KEY is not set"};
        _ ->
            {ok, _} = application:ensure_all_started(inets),
            Caller = self(),
            {Keeper, Monitor} = spawn_monitor(fun() -> keep_servers(Caller) end),
            receive
                {Keeper, Variables} ->
                    Started = [{keeper, Keeper}, {variables, Variables} | Config],
                    script(Script, Started),
                    Started;
                {'DOWN', Monitor, _, _, Reason} ->
                    error({no_servers, Reason})
            end
    end.

stop(Config) ->
    script("demo_teardown.py", Config),
    Keeper = proplists:get_value(keeper, Config),
    Monitor = monitor(process, Keeper),
    Keeper ! stop,
    receive
        {'DOWN', Monitor, _, _, Reason} -> {0, _} = Reason
    end.

%% A port closes with its owner, and each step of a suite has a process of its own.
keep_servers(Caller) ->
    %% EMQX's start script would take this VM's installation for its own.
    Environment = [{"ROOTDIR", false}, {"BINDIR", false}],
    Port = python(["-m", "harness.demos"], [{line, 4096}, {cd, path("test")}, {env, Environment}]),
    receive
        {Port, {data, {eol, Line}}} -> Caller ! {self(), json:decode(Line)};
        {Port, {exit_status, Status}} -> exit(Status)
    end,
    receive
        stop -> port_command(Port, "\n")
    end,
    exit(emqx_agent_test_node:output(Port)).

script(Name, Config) ->
    Variables = maps:to_list(proplists:get_value(variables, Config)),
    Environment = [{binary_to_list(Key), binary_to_list(Value)} || {Key, Value} <- Variables],
    Port = python([path("script/" ++ Name)], [{env, Environment}, stderr_to_stdout]),
    {0, _} = emqx_agent_test_node:output(Port).

python(Args, Options) ->
    Program = path(".tools/venv/bin/python"),
    open_port({spawn_executable, Program}, [binary, exit_status, {args, Args} | Options]).

path(InRepository) ->
    filename:join([code:lib_dir(emqx_agent), "../../../..", InRepository]).

rest(Config, Method, Path) -> rest(Config, Method, Path, none).

%% The JSON of a 200 from the plugin's API.
rest(Config, Method, Path, Body) ->
    #{<<"EMQX_BASE_URL">> := Base, <<"EMQX_API_CREDS">> := Credentials} =
        proplists:get_value(variables, Config),
    Url = iolist_to_binary([Base, Path]),
    Headers = [{"authorization", "Basic " ++ base64:encode_to_string(Credentials)}],
    Request =
        case Body of
            none -> {Url, Headers};
            _ -> {Url, Headers, "application/json", iolist_to_binary(json:encode(Body))}
        end,
    {ok, {{_, 200, _}, _, Answer}} = httpc:request(Method, Request, [], [{body_format, binary}]),
    json:decode(Answer).

%% The run, once it has ended.
ended(Config, #{<<"iid">> := Iid}) ->
    case rest(Config, get, ["/runs/", Iid, "?wait_ms=3000"]) of
        #{<<"ended_at">> := null} = Run -> ended(Config, Run);
        Run -> Run
    end.
