"""The categories of each Amazon release, spelled as in the names of its files."""

_IN_EVERY_RELEASE = (
    "Automotive", "Books", "CDs_and_Vinyl", "Cell_Phones_and_Accessories",
    "Clothing_Shoes_and_Jewelry", "Digital_Music", "Electronics", "Grocery_and_Gourmet_Food",
    "Home_and_Kitchen", "Kindle_Store", "Movies_and_TV", "Musical_Instruments", "Office_Products",
    "Patio_Lawn_and_Garden", "Pet_Supplies", "Sports_and_Outdoors", "Tools_and_Home_Improvement",
    "Toys_and_Games", "Video_Games",
)  # fmt: skip
_SINCE_2018 = (
    "All_Beauty", "Appliances", "Arts_Crafts_and_Sewing", "Gift_Cards",
    "Industrial_and_Scientific", "Magazine_Subscriptions", "Software",
)  # fmt: skip
CATEGORIES = {
    "amazon2014": (
        *_IN_EVERY_RELEASE, "Amazon_Instant_Video", "Apps_for_Android", "Baby", "Beauty",
        "Health_and_Personal_Care",
    ),
    "amazon2018": (
        *_IN_EVERY_RELEASE, *_SINCE_2018, "AMAZON_FASHION", "Luxury_Beauty", "Prime_Pantry",
    ),
    "amazon2023": (
        *_IN_EVERY_RELEASE, *_SINCE_2018, "Amazon_Fashion", "Baby_Products",
        "Beauty_and_Personal_Care", "Handmade_Products", "Health_and_Household",
        "Health_and_Personal_Care", "Subscription_Boxes", "Unknown",
    ),
}  # fmt: skip
