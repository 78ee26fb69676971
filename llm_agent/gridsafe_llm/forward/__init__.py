"""Forward and backward passes that compute each distinct prefix of tokens once."""
