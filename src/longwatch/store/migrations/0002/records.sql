-- Each claim of "done" that did not hold. `of_goal` and `of_todo` count them, so that no report has to.
CREATE TABLE refusals (
    id TEXT PRIMARY KEY,
    goal TEXT NOT NULL REFERENCES goals (id),
    todo TEXT NOT NULL REFERENCES todos (id),
    turn TEXT,
    of_goal BIGINT NOT NULL,
    of_todo BIGINT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    summary TEXT NOT NULL,
    failure TEXT NOT NULL
);
CREATE UNIQUE INDEX refusals_of_goal ON refusals (goal, of_goal);
CREATE UNIQUE INDEX refusals_of_todo ON refusals (todo, of_todo);
ALTER TABLE turns ADD COLUMN refused BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX turns_of_todo ON turns (todo, number) WHERE todo IS NOT NULL;
CREATE INDEX writing_chats ON turns (machine, ended) WHERE goal IS NULL AND folder IS NOT NULL;
-- Of two indexes that fit a query equally, SQLite takes the newer, and these spare it a whole history.
DROP INDEX running_turns;
CREATE INDEX running_turns ON turns (goal, number) WHERE state = 'running';
DROP INDEX queued_turns;
CREATE INDEX queued_turns ON turns (conversation, number) WHERE state = 'queued';
ALTER TABLE spans ADD COLUMN paths JSON NOT NULL DEFAULT '[]';
CREATE INDEX spans_of_turn ON spans (goal, turn, number);

DROP INDEX milestones;
CREATE INDEX milestones ON events (goal, id) WHERE goal IS NOT NULL AND kind NOT IN (
    'turn.text', 'turn.activity', 'turn.activity.ended', 'turn.usage', 'turn.prompted', 'turn.steering',
    'check.started', 'todo.claimed', 'todo.renewed', 'todo.released', 'attention.raised', 'attention.cleared'
);
