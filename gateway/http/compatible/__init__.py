"""The routes that OpenAI's clients expect, under /v1."""
