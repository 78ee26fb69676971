from .page import write_page
from .training import score_all

if __name__ == "__main__":
    write_page(*score_all())
