openapi: 3.0.3
info: { title: Pets, version: 1.5, description: Keeps pets }
servers:
  - url: /{base}
    variables: { base: { default: v1 } }
security: [{ key: [] }]
paths:
  /pets:
    get:
      operationId: list pets!
      summary: Lists pets
      parameters:
        - { name: tag, in: query, schema: &tags { type: array, items: { type: string } } }
        - { name: ids, in: query, explode: false, schema: { <<: *tags, maxItems: 3 } }
        - { name: page, in: query, schema: { properties: { limit: { type: integer } } } }
        - { name: X-Key, in: header, required: true, schema: { type: string } }
      responses: { 200: { description: Pets } }
    post:
      operationId: add
      requestBody:
        content:
          application/xml: {}
          application/json: { schema: { $ref: "#/components/schemas/Pet" } }
  /pets/{name}:
    parameters: [{ $ref: "#/components/parameters/Name" }]
    put:
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded: { schema: { $ref: "#/components/schemas/Pet" } }
    patch:
      operationId: upload
      requestBody: { content: { multipart/form-data: {} } }
    delete:
      operationId: remote
      parameters: [{ $ref: "other.yaml#/Parameter" }]
components:
  securitySchemes:
    key: { type: apiKey, in: header, name: X-Key }
  parameters:
    Name: { name: name, in: path, description: Its name, schema: { type: string } }
  schemas:
    Loop: { $ref: "#/components/schemas/Loop" }
    Pet:
      type: object
      required: [id, name]
      properties:
        id: { type: integer, readOnly: true }
        name: { type: string, nullable: true, example: Rex }
        example: { type: number, minimum: 0, exclusiveMinimum: true }
        mother: { $ref: "#/components/schemas/Pet" }
        loop: { $ref: "#/components/schemas/Loop" }
