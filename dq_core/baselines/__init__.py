"""Rules over time. The store holds facts, and a verdict is a pure fold over them. docs/history.md has the rules."""
