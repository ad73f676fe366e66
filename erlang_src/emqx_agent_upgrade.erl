%% The plugin's configuration, and taking the definitions of 1.0.0 out of it.
-module(emqx_agent_upgrade).

-export([config/0, run/1, safeguard/1]).

-define(COPY, "config-1.0.0.json").
-define(PRIVATE, 8#600).

-spec config() -> map().
config() ->
    emqx_plugins:get_config(name_vsn(), #{}).

%% Replacing the configuration calls `safeguard/1' on every node first.
-spec run(emqx_agent_nif:agent()) -> ok | {error, binary()}.
run(Agent) ->
    case emqx_agent_nif:import_legacy(Agent, config()) of
        {ok, undefined} -> ok;
        {ok, Settings} -> replace(Settings);
        {error, Cause} -> {error, <<"the configuration of 1.0.0 was not imported: ", Cause/binary>>}
    end.

replace(Settings) ->
    try emqx_mgmt_api_plugins:put_plugin_config(name_vsn(), Settings) of
        ok -> ok;
        {error, Reason} -> not_replaced(error, Reason)
    catch
        Class:Reason -> not_replaced(Class, Reason)
    end.

not_replaced(Class, Reason) ->
    Problem = <<"the definitions of 1.0.0 are imported, but still in the configuration: ">>,
    {error, <<Problem/binary, (emqx_agent_host:describe(Class, Reason))/binary>>}.

%% Called with a configuration that is about to be replaced. If it holds definitions, keeps a copy
%% for going back, and makes the files that hold its secrets private: EMQX keeps the current file,
%% and nine before it, as `.bak' files.
-spec safeguard(map()) -> ok | {error, binary()}.
safeguard(Config) ->
    Definitions = maps:with([<<"tools">>, <<"connections">>, <<"pipelines">>], Config),
    case lists:all(fun(List) -> List =:= [] end, maps:values(Definitions)) of
        true -> ok;
        false -> keep_copy(filename:join([emqx:data_dir(), "plugins", "emqx_agent"]), Config)
    end.

keep_copy(Folder, Config) ->
    Copy = filename:join(Folder, ?COPY),
    Files = [filename:join(Folder, File) || File <- filelib:wildcard("config.hocon*", Folder)],
    try
        ok = filelib:ensure_dir(Copy),
        ok = file:write_file(Copy, <<>>, [append]),
        lists:foreach(fun(File) -> ok = file:change_mode(File, ?PRIVATE) end, [Copy | Files]),
        ok = file:write_file(Copy, emqx_utils_json:encode(Config), [sync])
    catch
        error:{badmatch, {error, Reason}} ->
            Text = ["cannot keep a private copy at ", Copy, ": ", file:format_error(Reason)],
            {error, unicode:characters_to_binary(Text)}
    end.

name_vsn() ->
    {ok, Version} = application:get_key(emqx_agent, vsn),
    iolist_to_binary(["emqx_agent-", Version]).
