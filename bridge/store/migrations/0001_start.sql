-- Written for SQLite and PostgreSQL alike. Times are milliseconds since 1970, and JSON is text.

-- One row.
CREATE TABLE install (
    id TEXT NOT NULL PRIMARY KEY,
    -- Raised by each bridge that takes the store over. Every write checks it.
    epoch BIGINT NOT NULL
);

CREATE TABLE agents (
    id TEXT NOT NULL PRIMARY KEY,
    sandbox TEXT NOT NULL UNIQUE,
    overrides TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE conversations (
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    last_seq BIGINT NOT NULL,
    working_directory TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (agent, id)
);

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

CREATE TABLE calls (
    id TEXT NOT NULL PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    conversation TEXT,
    turn TEXT,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    boot TEXT,
    started_at BIGINT NOT NULL,
    finished_at BIGINT,
    is_error BIGINT,
    FOREIGN KEY (agent, conversation) REFERENCES conversations (agent, id) ON DELETE CASCADE
);
CREATE INDEX calls_of_conversation ON calls (agent, conversation);
CREATE INDEX unfinished_calls ON calls (started_at) WHERE finished_at IS NULL;
