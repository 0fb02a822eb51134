-- Written for SQLite and PostgreSQL alike. Times are milliseconds since 1970, and JSON is text.

CREATE TABLE install (
    id TEXT NOT NULL PRIMARY KEY,
    -- The last that was given out: to a bridge that starts, or with a duty.
    epoch BIGINT NOT NULL,
    -- So that there is one row, even if bridges start together.
    one BIGINT NOT NULL DEFAULT 1 UNIQUE
);

-- The bridges that have a lease. Every write checks that its own is here. With SQLite there is one.
CREATE TABLE bridges (
    epoch BIGINT NOT NULL PRIMARY KEY,
    -- It rises for as long as the bridge lives.
    beat BIGINT NOT NULL DEFAULT 0,
    address TEXT NOT NULL DEFAULT '',
    key_mark TEXT NOT NULL DEFAULT '',
    sandbox_mark TEXT NOT NULL DEFAULT ''
);

-- Only with PostgreSQL, as is the next. An agent that is not here is idle, and goes to the first bridge that needs it.
CREATE TABLE owners (
    -- An agent's id, or a name that begins with a star.
    duty TEXT NOT NULL PRIMARY KEY,
    -- Null for an orphan.
    bridge BIGINT REFERENCES bridges (epoch) ON DELETE SET NULL,
    epoch BIGINT
);
CREATE INDEX owners_by_bridge ON owners (bridge);

-- The numbers of each bridge's last writes, which tell whether one went through whose connection broke.
CREATE TABLE write_slots (
    bridge BIGINT NOT NULL REFERENCES bridges (epoch) ON DELETE CASCADE,
    slot BIGINT NOT NULL,
    latest BIGINT NOT NULL DEFAULT 0,
    earlier BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (bridge, slot)
);

CREATE TABLE agents (
    id TEXT NOT NULL PRIMARY KEY,
    instance TEXT NOT NULL UNIQUE,
    sandbox TEXT UNIQUE,
    overrides TEXT NOT NULL,
    -- All of them, sealed together.
    secrets TEXT,
    -- The answers "always" and "never".
    remembered TEXT,
    created_at BIGINT NOT NULL
);

-- Sandboxes that were made for the pool and given to no agent. Only these may be removed unasked.
CREATE TABLE spares (
    sandbox TEXT NOT NULL PRIMARY KEY,
    -- The epoch of the bridge whose pool it is in.
    bridge BIGINT NOT NULL
);

CREATE TABLE conversations (
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    title TEXT,
    last_seq BIGINT NOT NULL,
    working_directory TEXT NOT NULL,
    auto_approve BIGINT NOT NULL DEFAULT 0,
    plan TEXT,
    -- For a sub-agent's, the conversation that started it.
    parent TEXT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (agent, id),
    FOREIGN KEY (agent, parent) REFERENCES conversations (agent, id) ON DELETE CASCADE
);
CREATE INDEX conversations_of_parent ON conversations (agent, parent);

CREATE TABLE events (
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    seq BIGINT NOT NULL,
    turn TEXT,
    at BIGINT NOT NULL,
    body TEXT NOT NULL,
    -- What the loop needs beside the event in order to rebuild the model's history.
    memo TEXT,
    PRIMARY KEY (agent, conversation, seq),
    FOREIGN KEY (agent, conversation) REFERENCES conversations (agent, id) ON DELETE CASCADE
);
-- So that loading a history does not step over direct calls.
CREATE INDEX events_of_turns ON events (agent, conversation, seq) WHERE turn IS NOT NULL;

-- The model's history as it stood after one event. Only the newest is kept.
CREATE TABLE checkpoints (
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (agent, conversation),
    FOREIGN KEY (agent, conversation) REFERENCES conversations (agent, id) ON DELETE CASCADE
);

CREATE TABLE turns (
    id TEXT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    -- The event that queued it.
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    -- Null once it has finished.
    input TEXT,
    cancelled_at BIGINT,
    FOREIGN KEY (agent, conversation) REFERENCES conversations (agent, id) ON DELETE CASCADE
);
CREATE INDEX turns_of_conversation ON turns (agent, conversation);
CREATE INDEX unfinished_turns ON turns (agent, conversation, seq) WHERE input IS NOT NULL;

-- Approvals and questions. A closed one is kept for a while, for a request that is repeated.
CREATE TABLE pending (
    id TEXT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    conversation TEXT,
    turn TEXT,
    body TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    -- Of the direct request that opened it, until a repeat has used the answer.
    fingerprint TEXT,
    closing TEXT,
    -- If a message closed it: the id that a turn of that message would have had, and its event.
    message TEXT,
    message_seq BIGINT,
    FOREIGN KEY (agent, conversation) REFERENCES conversations (agent, id) ON DELETE CASCADE
);
CREATE INDEX pending_of_conversation ON pending (agent, conversation);
CREATE INDEX pending_by_age ON pending (expires_at);
CREATE INDEX open_pending ON pending (agent, id) WHERE closing IS NULL;
CREATE INDEX open_pending_by_age ON pending (expires_at) WHERE closing IS NULL;
CREATE INDEX pending_of_request ON pending (agent, fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX pending_of_message ON pending (message) WHERE message IS NOT NULL;

-- The requests of chats that a client resends whole, by marks of the message and of the answer.
CREATE TABLE exchanges (
    id TEXT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    -- Its first event.
    seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    asked TEXT NOT NULL,
    answered TEXT,
    body TEXT NOT NULL,
    FOREIGN KEY (agent, conversation) REFERENCES conversations (agent, id) ON DELETE CASCADE
);
CREATE INDEX exchanges_of_conversation ON exchanges (agent, conversation, seq);
CREATE INDEX exchanges_by_message ON exchanges (agent, asked, at);
CREATE INDEX exchanges_by_answer ON exchanges (agent, answered, at);

-- Memories, skills, profiles, tasks and jobs.
CREATE TABLE items (
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    -- For a job that is to run.
    due_at BIGINT,
    body TEXT NOT NULL,
    PRIMARY KEY (agent, kind, name)
);
CREATE INDEX due_items ON items (due_at) WHERE due_at IS NOT NULL;

-- What webhooks are to be told, and for a few days what they were.
CREATE TABLE deliveries (
    id TEXT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    at BIGINT NOT NULL,
    body TEXT NOT NULL,
    -- Both null once it has arrived or is given up.
    due_at BIGINT,
    payload TEXT
);
CREATE INDEX deliveries_of_agent ON deliveries (agent, at);
CREATE INDEX due_deliveries ON deliveries (agent, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX past_deliveries ON deliveries (at) WHERE due_at IS NULL;

-- Calls, approvals and egress verdicts. Like the ledger's, an agent's ids are microseconds since 1970, raised where
-- needed to keep rising.
CREATE TABLE audit (
    id BIGINT NOT NULL,
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    at BIGINT NOT NULL,
    body TEXT NOT NULL,
    -- The rest is for calls.
    call TEXT,
    is_error BIGINT,
    -- Set while a direct call runs. A turn's calls are found through its events.
    boot TEXT,
    -- For a call with an idempotency key: 'null' while it runs, and then its result until the key expires.
    kept_result TEXT,
    PRIMARY KEY (agent, id)
);
CREATE INDEX audit_by_age ON audit (id);
CREATE UNIQUE INDEX audit_of_call ON audit (call) WHERE call IS NOT NULL;
CREATE INDEX running_direct_calls ON audit (agent) WHERE boot IS NOT NULL;
CREATE INDEX kept_results ON audit (id) WHERE kept_result IS NOT NULL;

-- It outlasts agents.
CREATE TABLE ledger (
    id BIGINT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL,
    at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX ledger_of_agent ON ledger (agent, id);

-- The ledger's sums, so that checking a budget costs the same all day.
CREATE TABLE daily_tokens (
    -- Days since 1970, in UTC.
    day BIGINT NOT NULL,
    -- Empty for all agents together, on the operator's keys.
    agent TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    PRIMARY KEY (day, agent)
);

CREATE TABLE agent_keys (
    id TEXT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    hash TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);
CREATE INDEX keys_of_agent ON agent_keys (agent, id);

CREATE TABLE idempotency_keys (
    id TEXT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    seed TEXT NOT NULL,
    outcome TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX idempotency_keys_of_agent ON idempotency_keys (agent);
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);

-- Messages for chat bots. Here and below, a serial is like an id of the ledger.
CREATE TABLE chat_inbox (
    serial BIGINT NOT NULL PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    bot TEXT NOT NULL,
    counts_for TEXT,
    -- Null once all that there is to say about it is in the outbox.
    body TEXT
);
CREATE INDEX chat_inbox_of_person ON chat_inbox (bot, counts_for, serial);
CREATE INDEX unfinished_chat_inbox ON chat_inbox (bot, serial) WHERE body IS NOT NULL;

CREATE TABLE chat_outbox (
    serial BIGINT NOT NULL PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    bot TEXT NOT NULL,
    incoming TEXT NOT NULL REFERENCES chat_inbox (id) ON DELETE CASCADE,
    chat TEXT NOT NULL,
    revision BIGINT NOT NULL,
    revised_at BIGINT NOT NULL,
    -- One of due, sent, failed and unknown.
    state TEXT NOT NULL,
    -- Null unless it is due.
    body TEXT,
    attempted_at BIGINT,
    message TEXT,
    reason TEXT
);
CREATE INDEX chat_outbox_of_incoming ON chat_outbox (incoming);
CREATE INDEX due_chat_outbox ON chat_outbox (bot, chat) WHERE state = 'due';
CREATE INDEX undelivered_chat_outbox ON chat_outbox (bot, serial) WHERE reason IS NOT NULL;

-- The newest messages in shared places.
CREATE TABLE chat_heard (
    serial BIGINT NOT NULL PRIMARY KEY,
    bot TEXT NOT NULL,
    place TEXT NOT NULL,
    id TEXT NOT NULL,
    known_to TEXT,
    line TEXT NOT NULL,
    UNIQUE (bot, place, id)
);

CREATE TABLE chat_notes (
    bot TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (bot, name)
);

-- The operator's tokens for a service, once they have been renewed. An agent's are among its secrets.
CREATE TABLE operator_tokens (
    service TEXT NOT NULL PRIMARY KEY,
    sealed TEXT NOT NULL
);

-- What services' webhooks have brought.
CREATE TABLE service_inbox (
    serial BIGINT NOT NULL PRIMARY KEY,
    -- The service, and the agent if there is one.
    inbox TEXT NOT NULL,
    agent TEXT REFERENCES agents (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (inbox, id)
);
CREATE INDEX service_inbox_by_age ON service_inbox (inbox, serial);
CREATE INDEX service_inbox_of_agent ON service_inbox (agent);
