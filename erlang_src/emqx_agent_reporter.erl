%% Writes the agent's log entries and raises its alarms, which end when the plugin stops.
-module(emqx_agent_reporter).

-behaviour(gen_server).

-export([start_link/0]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

-type raised() :: ordsets:ordset(binary()).

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link(?MODULE, [], []).

-spec init([]) -> {ok, raised()}.
init([]) ->
    process_flag(trap_exit, true),
    {ok, []}.

-spec handle_call(term(), gen_server:from(), raised()) -> {reply, ignored, raised()}.
handle_call(_Request, _From, Raised) ->
    {reply, ignored, Raised}.

-spec handle_cast(term(), raised()) -> {noreply, raised()}.
handle_cast(_Request, Raised) ->
    {noreply, Raised}.

%% The names of events, fields and alarms are literals in the core, so they make few atoms.
-spec handle_info(term(), raised()) -> {noreply, raised()}.
handle_info({log, Level, Event, Fields}, Raised) ->
    Report = maps:from_list([{binary_to_atom(Name), Value} || {Name, Value} <- Fields]),
    logger:log(Level, Report#{msg => binary_to_list(Event)}, #{tag => "AGENT"}),
    {noreply, Raised};
handle_info({alarm, Name, undefined}, Raised) ->
    clear(Name),
    {noreply, ordsets:del_element(Name, Raised)};
handle_info({alarm, Name, Message}, Raised) ->
    _ = emqx_alarm:safe_activate(Name, #{}, Message),
    {noreply, ordsets:add_element(Name, Raised)};
handle_info(_Info, Raised) ->
    {noreply, Raised}.

-spec terminate(term(), raised()) -> ok.
terminate(_Reason, Raised) ->
    lists:foreach(fun clear/1, Raised).

clear(Name) ->
    _ = emqx_alarm:safe_deactivate(Name),
    ok.
