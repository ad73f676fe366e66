%% Where a suite's cases run: among the stand-ins in this VM, or inside a throwaway EMQX node that
%% has the package installed. Suites have a group for each, named `stand_in' and `emqx'.
-module(emqx_agent_test_node).

-export([all/0, start/2, stop/1, run/2, output/1]).
%% Called inside the node.
-export([perform/1]).

%% EMQX adds the number that ends a node's name to this port, and to the one 1000 above it.
-define(DISTRIBUTION_BASE, 4370).
-define(BOOT_ATTEMPTS, 120).

all() ->
    [{group, stand_in} | [{group, emqx} || os:getenv("EMQX_HOME", "") =/= ""]].

start(Kind, Config) ->
    %% All suites of a run share one private folder.
    Name = lists:concat([Kind, "-", erlang:unique_integer([positive])]),
    Folder = filename:join(proplists:get_value(priv_dir, Config), Name),
    ok = filelib:ensure_path(filename:join(Folder, "data")),
    _ = application:load(emqx_agent),
    [{node, launch(Kind, Folder)} | Config].

launch(stand_in, Folder) ->
    ok = emqx_agent_stand_in:start(filename:join(Folder, "data")),
    ok = application:start(emqx_agent),
    stand_in;
launch(emqx, Folder) ->
    Node = #{folder => Folder, environment => environment(Folder)},
    Name = emqx_agent_test_client:name_vsn(),
    Package = <<Name/binary, ".tar.gz">>,
    Build = filename:join(code:lib_dir(emqx_agent), "../../.."),
    ok = filelib:ensure_path(filename:join(Folder, "plugins")),
    {ok, _} = file:copy(
        filename:join([Build, "plugins", Package]), filename:join([Folder, "plugins", Package])
    ),
    {_, Monitor} = spawn_monitor(fun() -> exit(emqx(Node, ["foreground"])) end),
    await_boot(Node, Monitor, ?BOOT_ATTEMPTS),
    Beams = filelib:wildcard(filename:join(filename:dirname(code:which(?MODULE)), "*.beam")),
    Load = io_lib:format("[code:load_abs(B) || B <- ~0p]", [
        lists:map(fun filename:rootname/1, Beams)
    ]),
    {0, _} = emqx(Node, ["eval", Load]),
    run([{node, Node}], fun() ->
        ok = emqx_plugins:ensure_installed(Name, fresh_install),
        ok = emqx_plugins:ensure_started(Name)
    end),
    Node.

stop(Config) ->
    case proplists:get_value(node, Config) of
        stand_in ->
            _ = application:stop(emqx_agent),
            emqx_agent_stand_in:stop();
        Node ->
            {0, _} = emqx(Node, ["stop"])
    end.

%% Calls the function where the plugin runs, and returns or raises as it does.
run(Config, Function) ->
    case proplists:get_value(node, Config) of
        stand_in ->
            Function();
        #{folder := Folder} = Node ->
            File = filename:join(Folder, "call"),
            ok = file:write_file(File, term_to_binary(Function)),
            {0, _} = emqx(Node, ["eval", io_lib:format("~s:perform(~0p)", [?MODULE, File])]),
            case read(File) of
                {return, Value} -> Value;
                {raise, Class, Reason, Stack} -> erlang:raise(Class, Reason, Stack)
            end
    end.

perform(File) ->
    Outcome =
        try
            {return, (read(File))()}
        catch
            Class:Reason:Stack -> {raise, Class, Reason, Stack}
        end,
    file:write_file(File, term_to_binary(Outcome)).

read(File) ->
    {ok, Content} = file:read_file(File),
    binary_to_term(Content).

environment(Folder) ->
    Number = integer_to_list(free_port() - ?DISTRIBUTION_BASE),
    Bind = fun() -> "127.0.0.1:" ++ integer_to_list(free_port()) end,
    [
        %% The start script would take this VM's installation for its own.
        {"ROOTDIR", false},
        {"BINDIR", false},
        {"ERL_FLAGS", "-kernel inet_dist_use_interface {127,0,0,1}"},
        {"EMQX_NODE__NAME", "agent" ++ Number ++ "@127.0.0.1"},
        {"EMQX_NODE__COOKIE", binary_to_list(binary:encode_hex(crypto:strong_rand_bytes(16)))},
        {"EMQX_NODE__DATA_DIR", filename:join(Folder, "data")},
        {"EMQX_NODE__DIST_BIND_ADDRESS", "127.0.0.1"},
        {"EMQX_LOG_DIR", filename:join(Folder, "log")},
        {"EMQX_PLUGINS__INSTALL_DIR", filename:join(Folder, "plugins")},
        {"EMQX_RPC__LISTEN_ADDRESS", "127.0.0.1"},
        {"EMQX_LISTENERS__TCP__DEFAULT__BIND", Bind()},
        {"EMQX_LISTENERS__SSL__DEFAULT__ENABLE", "false"},
        {"EMQX_LISTENERS__WS__DEFAULT__ENABLE", "false"},
        {"EMQX_LISTENERS__WSS__DEFAULT__ENABLE", "false"},
        {"EMQX_DASHBOARD__LISTENERS__HTTP__BIND", Bind()},
        {"EMQX_TELEMETRY__ENABLE", "false"},
        {"EMQX_STREAMS__ENABLE", "true"},
        {"EMQX_DURABLE_STORAGE__STREAMS_MESSAGES__N_SHARDS", "2"}
    ].

free_port() ->
    {ok, Socket} = gen_tcp:listen(0, [{ip, loopback}]),
    {ok, Port} = inet:port(Socket),
    ok = gen_tcp:close(Socket),
    Port.

await_boot(_Node, _Monitor, 0) ->
    error(emqx_did_not_start);
await_boot(Node, Monitor, Attempts) ->
    receive
        {'DOWN', Monitor, _, _, Exit} -> error({emqx_exited, Exit})
    after 2000 -> ok
    end,
    Ready = "emqx_machine:is_ready() andalso emqx_streams_controller:status() =:= started",
    case emqx(Node, ["eval", Ready]) of
        {0, <<"true", _/binary>>} -> ok;
        _ -> await_boot(Node, Monitor, Attempts - 1)
    end.

emqx(#{folder := Folder, environment := Environment}, Args) ->
    Program = filename:join([os:getenv("EMQX_HOME"), "bin", "emqx"]),
    Options = [{args, lists:map(fun lists:flatten/1, Args)}, {env, Environment}, {cd, Folder}],
    Port = open_port({spawn_executable, Program}, [binary, exit_status, stderr_to_stdout | Options]),
    output(Port).

%% The exit status of a port's program, and all that it wrote.
output(Port) -> output(Port, <<>>).

output(Port, Output) ->
    receive
        {Port, {data, Data}} -> output(Port, <<Output/binary, Data/binary>>);
        {Port, {exit_status, Status}} -> {Status, Output}
    end.
