-- What the overviews read, at a cost that does not grow with history.
CREATE INDEX goals_by_end ON goals (state, ended);
CREATE INDEX milestones ON events (goal, id) WHERE goal IS NOT NULL AND kind NOT IN (
    'turn.text', 'turn.activity', 'turn.usage', 'turn.prompted', 'turn.steering', 'check.started',
    'todo.claimed', 'todo.renewed', 'todo.released', 'attention.raised', 'attention.cleared'
);
