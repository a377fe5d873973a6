"""Reruns the experiments of Luu (2013) and a few more, and prints each as a Markdown table."""

import argparse
import warnings
from pathlib import Path

from experiments import EXPERIMENTS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"run only these of: {', '.join(EXPERIMENTS)}")
    parser.add_argument("--data", type=Path, default=Path("data"), help="folder of the real data sets")
    parser.add_argument("--out", type=Path, help="folder for the figures; without it none is drawn")
    options = parser.parse_args()
    if unknown := set(options.names) - set(EXPERIMENTS):
        parser.error(f"there is no experiment {min(unknown)}")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in options.names or EXPERIMENTS:
        print(f"\n{name}: {EXPERIMENTS[name].__doc__}\n")
        try:
            for number, row in enumerate(EXPERIMENTS[name](options.data, options.out)):
                print("|", " | ".join(map(str, row)), "|" + ("" if number else "\n|" + "---|" * len(row)), flush=True)
        except FileNotFoundError as absent:
            print(f"Not run: {absent.filename} is absent.")


if __name__ == "__main__":
    main()
